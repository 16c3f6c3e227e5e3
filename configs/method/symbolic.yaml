# @package _global_
# Runs each question's program on a scene graph with the symbolic executor.
batch_size: 256
programs: null
scenes: null  # `pretrained` makes them from the photos, with the vision model and the detector
lexicon: null
prior: null  # with programs=gold, a parser run whose answer prior and lexicon the executor still uses

method:
  _target_: lightning_modules.symbolic.Symbolic
  vision: ${when:${scenes},pretrained,${vision}}
  detector: ${when:${scenes},pretrained,${detector}}

data:
  workers: 0  # sending scenes between processes costs more than running programs on them
