defaults:
  - csv

wandb:
  _target_: compvqa.tracking.wandb_logger
  project: compvqa
  entity: null
  name: null  # by default the run folder's
  group: null
  tags: []
  photos: false       # add photos with their boxes to the table of traces
  checkpoints: false  # upload the trained model as an artifact
