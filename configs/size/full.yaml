# The papers' sizes, with pretrained weights.
workers: 4

program_parser:
  epochs: 2
  lr: 7.0e-4

lxmert_exec:
  pretrained: unc-nlp/lxmert-base-uncased
  architecture: {}
  min_questions: 0
  feature_dropout: 0.0
  label_smoothing: 0.0
  restrict_answers: false
  epochs: 4
  batch_size: 32
  lr: 1.0e-5

pyramidcoder:
  answerer:
    _target_: models.pyramidcoder.perception.BlipAnswerer
    name: Salesforce/blip-vqa-base
    download_size: 1.5 GB
  detector:
    _target_: models.pyramidcoder.perception.GroundingDetector
    name: IDEA-Research/grounding-dino-base
    download_size: 900 MB
    threshold: 0.3
