# OWL-ViT or OWLv2.
_target_: models.vision.owl.OwlDetector
name: ${size.owl.name}
device: null
int8: null  # on a CPU with bf16; by default, for the models whose scores are known to hold
threshold: ${size.owl.threshold}
