# @package _global_
# One greedy program: the paper's input-output baseline.
defaults:
  - pyramidcoder
  - _self_

method:
  coder:
    queries: 1
    programs: 1
