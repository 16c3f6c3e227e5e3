# @package _global_
batch_size: 256
checkpoint: null

method:
  _target_: lightning_modules.program_parser.ProgramParser.load
