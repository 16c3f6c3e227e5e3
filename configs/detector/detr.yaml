_target_: models.vision.detectors.DetrDetector
name: facebook/detr-resnet-50
download_size: 170 MB
device: null
threshold: 0.7
