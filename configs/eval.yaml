defaults:
  - common
  - llm: ${size}
  - _self_
  - method: ???
  - override hydra/job_logging: none
