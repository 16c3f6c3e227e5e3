# @package _global_
data:
  _target_: datamodules.custom.Custom
  root: ???     # a table of questions; or a folder with one, with its shards, or with a file for each split
  photos: null  # the photos' folder, if it is not the table's
  split: ${oc.select:held_out_split,custom}  # all questions; or `train`, `val`, or any split that the data names
  # The column of each field, where its name is not a usual one. `none` takes no column.
  columns:
    question: null
    image: null
    image2: null
    answer: null
    id: null
    choices: null
    category: null
    split: null
    program: null
