# Trains and runs on two CPU cores.
workers: 0

program_parser:
  epochs: 14
  lr: 2.0e-3

lxmert_exec:
  pretrained: null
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
  min_questions: 20000
  feature_dropout: 0.5
  label_smoothing: 0.1
  restrict_answers: true
  epochs: 5
  batch_size: 32
  lr: 1.0e-3

pyramidcoder:
  answerer:
    _target_: models.pyramidcoder.perception.BlipAnswerer
    name: Salesforce/blip-vqa-base
    download_size: 1.5 GB
  detector:
    _target_: models.pyramidcoder.perception.DetrDetector
    name: facebook/detr-resnet-50
    download_size: 170 MB
    threshold: 0.7
