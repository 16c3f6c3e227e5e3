# @package _global_
# Fine-tunes the `vision` group's model. The run then serves every method, as vision.name=RUN.
epochs: null  # by default 2, and more where that would be under 60 steps
batch_size: 32
tune: lora  # or `full`, for the model's own weights
tune_image_encoder: false  # true trains it too, so photos are encoded anew at every step
# Options of peft's LoraConfig. Add any other with a plus, as +lora.use_dora=true.
lora:
  r: 8
  lora_alpha: 16
  lora_dropout: 0.0
  target_modules: null  # by default, a chat model's linear layers and BLIP's queries and values, on the text side
monitor: val/accuracy
# With init=RUN, these options are taken from that run, and cannot be changed.
kept_by_init: [vision, tune, tune_image_encoder, lora, model.vision, model.tune, model.tune_image_encoder, model.lora]

model:
  _target_: lightning_modules.vision.fine_tuning.VisionFineTuning.for_data
  vision: ${vision}
  tune: ${tune}
  tune_image_encoder: ${tune_image_encoder}
  lora: ${when:${tune},lora,${lora}}
  questions_per_photo: 8  # so many of a photo's questions go into one batch, and share the work on it
  lr: ${or:${when:${tune},full,2.0e-5},4.0e-4}
  weight_decay: 0.01

trainer:
  gradient_clip_val: 1.0

data:
  workers: 0
