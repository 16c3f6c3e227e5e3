defaults:
  - best

early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: ${monitor}
  mode: ${callbacks.best.mode}
  patience: 3
