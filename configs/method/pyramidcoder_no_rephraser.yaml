# @package _global_
# Table 4: without the query rephraser.
defaults:
  - pyramidcoder
  - _self_

method:
  coder:
    queries: 1
