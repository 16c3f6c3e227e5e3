# @package _global_
# Trains a detector, and then Graph R-CNN on its boxes. The run is then used as scenes=RUN or regions=RUN.
epochs: null  # if set, for both stages
detector_training:
  epochs: ${size.scene_parser.detector_training.epochs}
  batch_size: ${size.scene_parser.detector_training.batch_size}
  lr: ${size.scene_parser.detector_training.lr}
graph_epochs: ${size.scene_parser.graph_epochs}
batch_size: ${size.scene_parser.batch_size}
monitor: val/sgdet_recall@50
# With init=RUN, these options are taken from that run, and cannot be changed.
kept_by_init: [model.detector, model.pretrained, model.owl, model.backbone, model.detectron2, model.rcnn, model.vocabulary,
  model.graph, model.prior, model.learn_left_right]

trainer:
  max_epochs: ${or:${epochs},${graph_epochs}}

model:
  _target_: lightning_modules.scene_parser.SceneParser.for_data
  # `torchvision`, `detectron2`, the frozen `owl`, or `regions` for the boxes and features of a region file.
  # `auto` is `owl`, or `torchvision` with pretrained=false.
  detector: ${size.scene_parser.detector}
  pretrained: true
  owl:
    name: ${size.owl.name}
  backbone:
    name: ${size.scene_parser.backbone.name}
    stages: ${size.scene_parser.backbone.stages}
    frozen_stages: ${size.scene_parser.backbone.frozen_stages}
    width: ${size.scene_parser.backbone.width}
  detectron2:
    config: ${size.scene_parser.detectron2_config}  # of the model zoo, or a file; null keeps model.backbone
    weights: null  # a file or an address; by default the zoo's for that config
  rcnn:
    side: ${size.scene_parser.rcnn.side}
    proposals: ${size.scene_parser.rcnn.proposals}
    feature_size: ${size.scene_parser.rcnn.feature_size}
  detector_training:
    epochs: ${or:${epochs},${detector_training.epochs}}
    batch_size: ${detector_training.batch_size}
    lr: ${detector_training.lr}
  max_objects: 36
  vocabulary: {names: 500, attributes: 400, relations: 50}
  graph:
    width: ${size.scene_parser.graph.width}
    layers: ${size.scene_parser.graph.layers}
    pairs: ${size.scene_parser.graph.pairs}
    dropout: ${size.scene_parser.graph.dropout}
    by_category: ${size.scene_parser.graph.by_category}
  prior: bias  # or `alone`, the baseline, or `none`
  learn_left_right: false
  lr: ${size.scene_parser.lr}
  weight_decay: 0.05
