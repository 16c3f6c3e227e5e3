_target_: models.vision.blip.Blip
name: Salesforce/blip-vqa-base
download_size: 1.5 GB
device: null
