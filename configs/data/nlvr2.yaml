# @package _global_
data:
  _target_: datamodules.nlvr2.NLVR2
  root: ???
  split: dev
  workers: 0
