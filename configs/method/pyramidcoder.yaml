# @package _global_
stage: pyramidcoder
batch_size: 16
limit: ${oc.select:llm_method_limit,null}
query: vqa    # or `captions`, the paper's way
scenes: null  # `gold` answers the API's calls from the true scene graphs

method:
  _target_: lightning_modules.pyramidcoder.PyramidCoderStage
  llm: ${llm}
  query: ${query}
  scenes: ${scenes}
  plus: false
  answerer: ${size.pyramidcoder.answerer}
  detector: ${size.pyramidcoder.detector}
  captioner:
    name: Salesforce/blip-image-captioning-large
    download_size: 1.9 GB
    device: null
    captions: 7
    seed: ${seed}
    relevance:
      _target_: models.pyramidcoder.perception.captions.PatchRelevance
      name: Salesforce/blip-itm-large-coco
      download_size: 1.8 GB
  coder:
    queries: 3   # N: the question and its rephrasings
    programs: 3  # M: programs for each query
    plans: 0
    aggregator: llm
    ask_directly: false
    temperature: 0.5
    max_code_tokens: 160
    seed: ${seed}
    examples:
      _target_: models.pyramidcoder.examples.Examples
      count: 12  # half as many for two photos
      selection: retrieved  # or `fixed`
      encoder:
        _target_: models.pyramidcoder.examples.SentenceEncoder
        name: sentence-transformers/all-MiniLM-L6-v2
        download_size: 90 MB
        device: null
    sandbox:
      _target_: models.pyramidcoder.sandbox.Sandbox
      max_seconds: 2.0
      max_megabytes: 64
      max_calls: 20

data:
  workers: 0
