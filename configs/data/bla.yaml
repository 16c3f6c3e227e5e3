# @package _global_
data:
  _target_: datamodules.bla.BLA
  root: ???  # a folder with `train` and `val` folders, a folder of BLA's own files, or one such file
  # Where the files have no splits, a training holds out a fifth of the photos as the split of this name.
  held_out: ${oc.select:held_out_split,null}
  workers: 0
