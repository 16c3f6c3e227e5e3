# @package _global_
# An LLM rephrases the question and writes programs for each phrasing. They run in a sandbox, and one answer is chosen.
defaults:
  - /query: vqa

batch_size: 16
limit: ${oc.select:llm_method_limit,null}
scenes: null  # `gold` answers the API's calls from the gold scene graphs
tools: []  # your own functions for programs to call, as [module.function]

method:
  _target_: lightning_modules.pyramidcoder.PyramidCoderStage
  llm: ${llm}
  scenes: ${scenes}
  plus: false
  tools: ${tools}
  detector: ${unless:${scenes},${detector}}
  coder:
    queries: 3   # N: the question and its rephrasings
    programs: 3  # M: programs for each query
    plans: 0
    aggregator: llm
    ask_directly: false
    check_rephrasings: true
    check_answers: null  # whether an answer of the wrong form fails; null: where the LLM chooses among several
    stop_early: true  # runs no more programs once their votes cannot change the answer
    predicates: false  # gives programs has_relation and has_attribute
    temperature: 0.5
    max_code_tokens: 160
    seed: ${seed}
    examples:
      _target_: models.pyramidcoder.examples.Examples
      count: 12  # half as many for two photos
      # `shared`: a quarter are the question's nearest; `retrieved`: all are; `fixed`: none is.
      # A local LLM gets `shared`, which it reads faster. A server gets the paper's `retrieved`.
      selection: ${or:${unless:${oc.select:llm.url,null},shared},retrieved}
      file: null  # a TOML file of your own examples
      encoder:
        _target_: models.pyramidcoder.examples.SentenceEncoder
        name: sentence-transformers/all-MiniLM-L6-v2
        device: null
    sandbox:
      _target_: models.pyramidcoder.sandbox.Sandbox
      max_seconds: 2.0
      max_megabytes: 64
      max_calls: 20

data:
  workers: 0
