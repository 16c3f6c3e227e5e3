# @package _global_
# PyramidCoder with every addition that goes beyond the paper.
defaults:
  - pyramidcoder
  - _self_

method:
  plus: true
  coder:
    ask_directly: true
    aggregator: confidence
    predicates: true
