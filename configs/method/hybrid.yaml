# @package _global_
# A program runs on a detector's boxes, and its result is weighed with the vision model's answer.
batch_size: 64
limit: ${oc.select:llm_method_limit,null}
programs: builtin
lexicon: null
weights: null  # a file from `python -m compvqa refit`

method:
  _target_: lightning_modules.hybrid.Hybrid
  vision: ${vision}
  detector: ${detector}
  weights: ${weights}

data:
  workers: 0
