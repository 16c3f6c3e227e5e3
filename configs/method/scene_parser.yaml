# @package _global_
# Scores a trained scene parser against the gold scene graphs, and exports its own.
batch_size: 32
checkpoint: null

method:
  _target_: lightning_modules.scene_parser.SceneParser.for_evaluation
  prior_alone: false  # the baseline: relations from the frequency prior
  threshold: 0.5  # the least confidence of what is exported
