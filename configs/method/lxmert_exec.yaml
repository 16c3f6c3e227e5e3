# @package _global_
# A trained recurrent LXMERT, which reads the regions that the symbolic executor selects at each step.
batch_size: 128
compile: false  # static batches and torch.compile, with CUDA graphs on a GPU
checkpoint: null
programs: null
scenes: null
regions: null
lexicon: null
prior: null  # with programs=gold, a parser run whose answer prior and lexicon the executor still uses

method:
  _target_: lightning_modules.lxmert_exec.LxmertExec.for_evaluation
  compile: ${compile}
  shuffle_selections: false  # a control: each step gets as many regions, drawn at random
  restrict_answers: null  # true or false; by default, as in training
