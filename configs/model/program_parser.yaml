# @package _global_
# Trains the seq2seq parser from questions to programs. The run is then used as programs=RUN.
epochs: ${size.program_parser.epochs}
batch_size: 64
lexicon: null  # a TOML file of additions to the built-in lexicon
monitor: val/function_accuracy
# With init=RUN, these options are taken from that run, and cannot be changed.
kept_by_init: [lexicon, model.arguments, model.network]

model:
  _target_: lightning_modules.program_parser.ProgramParser.for_data
  arguments: words  # or `whole`, the paper's head
  network:
    embedding_size: 300
    hidden_size: 256
    layers: 2
    dropout: 0.3
  lr: ${size.program_parser.lr}
  weight_decay: 0.01
