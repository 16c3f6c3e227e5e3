# @package _global_
data:
  _target_: datamodules.bla.BLA
  root: ???  # a folder with `train` and `val` folders, a folder of BLA's own files, or one such file
  held_out: ${oc.select:held_out_split,null}  # of files without splits, a training keeps a fifth of the photos for this split
  workers: 0
