# @package _global_
# Table 4: without the query rephraser.
defaults:
  - pyramidcoder
  - _self_

stage: pyramidcoder_no_rephraser

method:
  coder:
    queries: 1
