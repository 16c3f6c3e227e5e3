# @package _global_
# Tree of thoughts: the best of three plans, then the best of three programs, chosen before any has run.
defaults:
  - pyramidcoder
  - _self_

method:
  coder:
    queries: 1
    plans: 3
    aggregator: unrun
