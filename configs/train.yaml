# The options of train.py. Those of each model are in model/.
defaults:
  - common
  - _self_
  - model: ???
  - optimizer: adamw
  - scheduler: linear
  - callbacks: none
  - override hydra/job_logging: none

init: null  # a run whose weights the training starts from
held_out_split: val  # the split that is evaluated, for a data set that is one file

trainer:
  max_epochs: ${epochs}
  max_steps: -1
  gradient_clip_val: 5.0
  log_every_n_steps: 20
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  enable_model_summary: false
