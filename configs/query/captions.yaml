# @package _global_
# The paper's way: the LLM answers from captions.
method:
  vision: null
  captioner:
    _target_: models.vision.captions.CaptionAnswerer
    name: Salesforce/blip-image-captioning-large
    device: null
    captions: 7
    seed: ${seed}
    llm: ${llm}
    relevance:
      _target_: models.vision.captions.PatchRelevance
      name: Salesforce/blip-itm-large-coco
