# @package _global_
data:
  _target_: datamodules.vqav2.VQAv2
  root: ???
  workers: 0
