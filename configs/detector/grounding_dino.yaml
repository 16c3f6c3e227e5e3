_target_: models.vision.detectors.GroundingDetector
name: IDEA-Research/grounding-dino-base
device: null
threshold: 0.3
