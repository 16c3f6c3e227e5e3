# @package _global_
# Table 4: a majority vote in place of the answer aggregator.
defaults:
  - pyramidcoder
  - _self_

method:
  coder:
    aggregator: majority
