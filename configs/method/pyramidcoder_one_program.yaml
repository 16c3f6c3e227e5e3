# @package _global_
# Table 4: without the code generator's several programs.
defaults:
  - pyramidcoder
  - _self_

method:
  coder:
    programs: 1
