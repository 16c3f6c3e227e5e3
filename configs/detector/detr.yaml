_target_: models.vision.detectors.DetrDetector
name: facebook/detr-resnet-50
device: null
int8: null  # on a CPU with bf16; by default, for the models whose scores are known to hold
threshold: 0.7
