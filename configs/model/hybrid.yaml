# @package _global_
# Teaches method=hybrid from answers alone. The run is then used as method=hybrid checkpoint=RUN.
epochs: null  # by default, as many as make 100 steps
batch_size: 16
learns: [words, prior, weights, habits]
from_scratch: false  # true starts from weights that are fitted to nothing, in place of those that ship
programs: builtin
lexicon: null
attribute_scorers: []  # your own functions, as [module.function]
relation_scorers: []
operations: []
monitor: val/accuracy

model:
  _target_: lightning_modules.hybrid.training.HybridTraining.for_data
  vision: ${vision}
  detector: ${detector}
  crop_matcher: ${crop_matcher}
  learns: ${learns}
  from_scratch: ${from_scratch}
  functions:
    attribute_scorers: ${attribute_scorers}
    relation_scorers: ${relation_scorers}
    operations: ${operations}
  lr: 0.05
  weight_decay: 0.0

data:
  workers: 0
