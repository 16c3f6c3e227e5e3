# @package _global_
batch_size: 256
programs: null
scenes: null
lexicon: null
prior: null  # with programs=gold, a parser run whose answer prior and lexicon the executor still uses

method:
  _target_: lightning_modules.symbolic.Symbolic

data:
  workers: 0  # sending scenes between processes costs more than running programs on them
