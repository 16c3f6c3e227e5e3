# Trains and runs on two CPU cores.
name: small
workers: 0
vlm: HuggingFaceTB/SmolVLM-256M-Instruct
owl: {name: google/owlvit-base-patch32, threshold: 0.1}

scene_parser:
  detector: auto
  backbone:
    name: timm/resnet18.a1_in1k
    stages: [2, 3, 4]
    frozen_stages: 5
    width: 96
  detectron2_config: null
  rcnn: {side: 320, proposals: 128, feature_size: 512}
  detector_training: {epochs: 24, batch_size: 2, lr: 2.0e-2}
  graph: {width: 128, layers: 2, pairs: 192, dropout: 0.5, by_category: true}
  graph_epochs: 16
  batch_size: 4
  lr: 3.0e-3

program_parser:
  epochs: 14
  lr: 2.0e-3

lxmert_exec:
  pretrained: null
  pretrained_answers: null
  architecture:
    hidden_size: 128
    num_attention_heads: 4
    intermediate_size: 256
    l_layers: 1
    r_layers: 1
    x_layers: 1
    initializer_range: 0.06
    hidden_dropout_prob: 0.1
    attention_probs_dropout_prob: 0.0
  train_on_val: false
  min_questions: 20000
  feature_dropout: 0.5
  loss: softmax
  keep_best: false
  label_smoothing: 0.1
  restrict_answers: true
  epochs: 5
  batch_size: 32
  lr: 1.0e-3
