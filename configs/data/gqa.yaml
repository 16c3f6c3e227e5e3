# @package _global_
dataset: gqa

data:
  _target_: datamodules.gqa.GQADataModule
  root: ???
  split: val
  subset: balanced
  download: false  # fetch the archives that the task needs
  mirror: null     # an address that has them under their own names
  limit: ${limit}
  seed: ${seed}
  batch_size: ${batch_size}
  workers: ${size.workers}
  shuffle_features: false  # a control: each image gets another one's region features
