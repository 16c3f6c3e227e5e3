# @package _global_
# Chain of thought: a plan in words, then one program.
defaults:
  - pyramidcoder
  - _self_

method:
  coder:
    queries: 1
    programs: 1
    plans: 1
