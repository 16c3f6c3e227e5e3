# OWL-ViT or OWLv2.
_target_: models.vision.owl.OwlDetector
name: ${size.owl.name}
device: null
threshold: ${size.owl.threshold}
