_target_: models.vision.blip.Blip
name: Salesforce/blip-vqa-base
device: null
int8: null  # on a CPU with bf16; by default, for the models whose scores are known to hold
