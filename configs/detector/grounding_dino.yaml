_target_: models.vision.detectors.GroundingDetector
name: IDEA-Research/grounding-dino-base
download_size: 900 MB
device: null
threshold: 0.3
