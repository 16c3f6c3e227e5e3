# @package _global_
# The vision model, asked the question outright.
defaults:
  - /query: vqa

batch_size: 64
limit: ${oc.select:llm_method_limit,null}
scenes: null  # `gold` answers from the gold scene graphs
min_confidence: 0.0  # a less sure answer is withheld

method:
  _target_: lightning_modules.direct.Direct
  scenes: ${scenes}
  min_confidence: ${min_confidence}

data:
  workers: 0
