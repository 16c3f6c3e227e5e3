# @package _global_
stage: program_parser
batch_size: 256
checkpoint: null

method:
  _target_: lightning_modules.program_parser.ProgramParser.load
