defaults:
  - _self_
  - size: full
  - data: toy
  - trainer: default
  - logger: wandb

seed: 0
limit: null  # a seeded random sample of this many questions from each split
out: null    # the run folder; by default a new one under `runs`
runs: runs   # also where evaluation looks for upstream stages that are left unnamed
