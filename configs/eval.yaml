# The options of eval.py. Those of each method are in method/.
defaults:
  - common
  - llm: ${size}
  - _self_
  - method: ???
  - override hydra/job_logging: none
