# @package _global_
# Scores a file of answers that were made elsewhere.
batch_size: 4096
predictions: ???

method:
  _target_: lightning_modules.predictions.Predictions
  file: ${predictions}
  # The column of each field, where its name is not a usual one.
  columns:
    id: null
    question: null
    prediction: null

data:
  workers: 0
