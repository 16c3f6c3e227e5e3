# Keeps best.ckpt beside model.ckpt, which is the last.
best:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  filename: best
  monitor: ${monitor}
  mode: max
  save_weights_only: true
  enable_version_counter: false
