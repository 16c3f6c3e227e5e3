# @package _global_
# Scores a trained program parser against the gold programs.
batch_size: 256
checkpoint: null

method:
  _target_: lightning_modules.program_parser.ProgramParser.load
