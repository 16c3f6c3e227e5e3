# @package _global_
dataset: vqav2

data:
  _target_: datamodules.vqav2.VQAv2DataModule
  root: ???
  split: val
  limit: ${limit}
  seed: ${seed}
  batch_size: ${batch_size}
  workers: 0
