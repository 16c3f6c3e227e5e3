defaults:
  - csv

wandb:
  _target_: compvqa.tracking.wandb_logger
  project: compvqa
  entity: null
