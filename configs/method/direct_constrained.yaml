# @package _global_
# The vision model alone, kept to the kind of answer asked for: the baseline that reasoning has to beat.
defaults:
  - direct
  - _self_

method:
  constrained: true
