# @package _global_
# Questions and programs for `model=program_parser`, generated from the lexicon.
data:
  _target_: datamodules.generated.Generated
  train_questions: 400000
  val_questions: 2000
  generator_seed: 0
