# @package _global_
# A generated set in GQA's format, which needs no download. It also shrinks the models to fit.
defaults:
  - gqa
  - _self_
  - override /size: small

dataset: toy
toy: true
llm_method_limit: 16  # an LLM needs seconds for each question, so by default it gets a sample

size:
  scene_parser:
    detector: torchvision
    backbone: {stages: [1, 2], frozen_stages: 1, width: 32}
    rcnn: {side: 96, proposals: 32, feature_size: 128}
    detector_training: {epochs: 2, batch_size: 8}
    graph: {width: 64, pairs: 32, dropout: 0.0, by_category: false}
    graph_epochs: 4
    batch_size: 32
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
