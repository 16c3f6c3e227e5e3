_target_: models.vision.blip.Blip
name: Salesforce/blip-vqa-base
device: null
cache_gigabytes: 10.0  # of photos' encodings on disk; 0 keeps none
