# @package _global_
batch_size: 4096
predictions: ???

method:
  _target_: lightning_modules.predictions.Predictions
  file: ${predictions}

data:
  workers: 0
