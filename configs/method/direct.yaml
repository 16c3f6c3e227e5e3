# @package _global_
# The vision model, asked the question outright.
defaults:
  - pyramidcoder
  - _self_

stage: direct

method:
  coder:
    programs: 0
