defaults:
  - common
  - model: ???
  - _self_

trainer:
  gradient_clip_val: 5.0
  log_every_n_steps: 20
  max_steps: -1
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  enable_model_summary: false
