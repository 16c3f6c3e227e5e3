# @package _global_
dataset: custom
images_of_data: datamodules.custom.CustomImages

data:
  _target_: datamodules.custom.CustomDataModule
  root: ???  # a CSV or JSON Lines file, or a folder with one
  split: custom
  limit: ${limit}
  seed: ${seed}
  batch_size: ${batch_size}
  workers: ${size.workers}
