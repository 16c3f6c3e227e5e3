_target_: models.vision.blip.Blip
name: Salesforce/blip-vqa-base
device: null
cache_gigabytes: 10.0  # the disk space for photos' encodings; 0 keeps none
