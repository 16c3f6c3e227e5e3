# @package _global_
stage: pyramidcoder
batch_size: 4
limit: ${oc.select:llm_method_limit,null}

method:
  _target_: lightning_modules.pyramidcoder.PyramidCoderStage
  coder:
    _target_: models.pyramidcoder.coder.PyramidCoder
    llm: ${llm}
    answerer: ${size.pyramidcoder.answerer}
    detector: ${size.pyramidcoder.detector}
    sandbox:
      _target_: models.pyramidcoder.sandbox.Sandbox
      max_seconds: 2.0
      max_megabytes: 64
      max_calls: 20
    queries: 3   # N: the question and its rephrasings
    programs: 3  # M: programs for each query
    temperature: 0.5
    max_code_tokens: 160
    seed: ${seed}

data:
  workers: 0
