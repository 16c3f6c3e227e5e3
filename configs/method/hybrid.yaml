# @package _global_
# A program runs on a detector's boxes, and its result is weighed with the vision model's answer.
batch_size: 64
limit: ${oc.select:llm_method_limit,null}
checkpoint: null  # a run of train.py model=hybrid; by default, what ships
programs: builtin
scenes: null  # `gold` runs the programs on the gold scene graphs
lexicon: null
weights: null  # a file from `python -m compvqa refit`
attribute_scorers: []  # your own functions, as [module.function]
relation_scorers: []
operations: []
# These are used only if the command names them. An LLM writes the programs that the parser cannot.
only_if_named: [checkpoint, llm]
# With checkpoint=RUN, these are as in that training, unless the command names them.
kept_from_training: [vision, detector, crop_matcher, programs, lexicon]
min_confidence: 0.0  # a less sure answer is withheld

method:
  _target_: lightning_modules.hybrid.Hybrid
  vision: ${vision}
  detector: ${detector}
  crop_matcher: ${crop_matcher}
  llm: ${llm}
  scenes: ${scenes}
  min_confidence: ${min_confidence}
  weights: ${weights}
  attribute_scorers: ${attribute_scorers}
  relation_scorers: ${relation_scorers}
  operations: ${operations}

data:
  workers: 0
