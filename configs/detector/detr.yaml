_target_: models.vision.detectors.DetrDetector
name: facebook/detr-resnet-50
device: null
threshold: 0.7
