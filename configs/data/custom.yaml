# @package _global_
data:
  _target_: datamodules.custom.Custom
  root: ???  # a CSV or JSON Lines file, or a folder with one
  split: ${oc.select:held_out_split,custom}  # all of it; `train` and `val` part it by photo
