_target_: models.vision.blip.Blip
name: Salesforce/blip-vqa-base
device: null
