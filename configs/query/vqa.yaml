# @package _global_
# The vision model answers.
method:
  vision: ${unless:${scenes},${vision}}
