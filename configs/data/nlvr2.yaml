# @package _global_
dataset: nlvr2

data:
  _target_: datamodules.nlvr2.NLVR2DataModule
  root: ???
  split: dev
  limit: ${limit}
  seed: ${seed}
  batch_size: ${batch_size}
  workers: 0
