# @package _global_
data:
  _target_: datamodules.gqa.GQA
  root: ???
  subset: balanced
  download: false  # fetch the archives that the task needs
  mirror: null     # an address that has them under their own names
