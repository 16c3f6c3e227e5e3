defaults:
  - common
  - llm: ${size}
  - method: ???
  - _self_
