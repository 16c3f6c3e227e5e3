# @package _global_
defaults:
  - gqa
  - _self_
  - override /size: small

dataset: toy
llm_method_limit: 16  # an LLM needs seconds for each question, so by default it gets a sample

size:
  lxmert_exec:  # there are images enough to do without dropout
    epochs: 9
    feature_dropout: 0.0
    architecture:
      hidden_dropout_prob: 0.0

data:
  root:
    _target_: datamodules.toy.toy_root
    train_images: 3000
    val_images: 150
    seed: 0
