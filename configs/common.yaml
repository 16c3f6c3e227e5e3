# What train.yaml and eval.yaml share. Besides OmegaConf's own interpolations, the configs use three:
#   ${or:A,B}            A, or B if A is null
#   ${unless:A,B}        B, or null if A is set
#   ${when:A,WANTED,B}   B if A is WANTED, and otherwise null
defaults:
  - _self_
  - vision: blip
  - detector: owl
  - size: full
  - data: toy
  - trainer: default
  - logger: wandb

stage: null  # the run's name; by default that of the method's or the model's config
dataset: null  # likewise for the data
seed: 0
limit: null  # a seeded random sample of this many questions from each split
batch_size: 32
out: null    # the run folder; by default a new one under `runs`
runs: runs   # also where evaluation looks for upstream stages that are left unnamed
cache: true  # false has every model work anew, and keeps none of its results

# Helps `hybrid` to tell which of several people has a thing, and loads only then. `crop_matcher=null` does without.
crop_matcher:
  _target_: models.vision.crop_matcher.CropMatcher
  name: google/siglip-base-patch16-224
  device: null

# The datamodule's options. All others under `data` are the reader's.
data:
  split: val
  limit: ${limit}
  seed: ${seed}  # of the sample; a sweep over `seed` holds it at 0
  batch_size: ${batch_size}
  workers: ${size.workers}
  shuffle_features: false  # a control: each image gets another one's region features
  unseen_by: null  # a run, or a list of runs: the photos that it was trained on are not evaluated

# A run makes its own folder, so Hydra makes none.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${runs}/.sweeps/${now:%Y%m%d-%H%M%S}
    subdir: .
