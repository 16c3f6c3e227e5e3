_target_: models.vision.detectors.GroundingDetector
name: IDEA-Research/grounding-dino-base
device: null
int8: null  # on a CPU with bf16; by default, for the models whose scores are known to hold
threshold: 0.3
