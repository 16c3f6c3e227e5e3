# The papers' sizes, with pretrained weights.
defaults:
  - override /vision@_global_.vision: vlm

name: full
workers: 4
vlm: Qwen/Qwen3-VL-4B-Instruct
owl: {name: google/owlv2-base-patch16-ensemble, threshold: 0.2}

scene_parser:
  detector: torchvision
  backbone:
    name: timm/resnet101.tv_in1k
    stages: [1, 2, 3, 4]
    frozen_stages: 2
    width: 256
  detectron2_config: COCO-Detection/faster_rcnn_R_101_FPN_3x.yaml
  rcnn: {side: 800, proposals: 256, feature_size: 1024}
  detector_training: {epochs: 8, batch_size: 8, lr: 1.0e-2}
  graph: {width: 512, layers: 2, pairs: 256, dropout: 0.1, by_category: false}
  graph_epochs: 6
  batch_size: 16
  lr: 3.0e-4

program_parser:
  epochs: 2
  lr: 7.0e-4

lxmert_exec:
  pretrained: unc-nlp/lxmert-base-uncased
  pretrained_answers: auto
  architecture: {}
  train_on_val: true
  min_questions: 0
  feature_dropout: 0.0
  loss: binary
  keep_best: true
  label_smoothing: 0.0
  restrict_answers: false
  epochs: 4
  batch_size: 32
  lr: 1.0e-5
