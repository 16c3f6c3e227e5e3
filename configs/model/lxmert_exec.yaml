# @package _global_
# Trains the recurrent LXMERT. The run is then used as method=lxmert_exec checkpoint=RUN.
epochs: ${size.lxmert_exec.epochs}
batch_size: ${size.lxmert_exec.batch_size}
recurrence: paper  # or `gated`, or `none` for plain LXMERT
compile: false  # static batches and torch.compile, with CUDA graphs on a GPU
programs: gold
scenes: regions
regions: null
lexicon: null
# A smaller training set is topped up with practice questions, which the symbolic executor answers.
min_questions: ${size.lxmert_exec.min_questions}
monitor: val/accuracy
# With init=RUN, these options are taken from that run, and cannot be changed.
kept_by_init: [recurrence, model.recurrence, model.pretrained, model.pretrained_answers, model.architecture]

data:
  train_on_val: ${size.lxmert_exec.train_on_val}  # train on val as well, unless val is evaluated

model:
  _target_: lightning_modules.lxmert_exec.LxmertExec.for_data
  recurrence: ${recurrence}
  compile: ${compile}
  min_questions: ${min_questions}
  pretrained: ${size.lxmert_exec.pretrained}
  # LXMERT's all_ans.json, to start from its answer head. `auto` fetches it for the published model.
  pretrained_answers: ${size.lxmert_exec.pretrained_answers}
  architecture: ${size.lxmert_exec.architecture}
  feature_dropout: ${size.lxmert_exec.feature_dropout}
  loss: ${size.lxmert_exec.loss}  # `binary`, as published, or `softmax`
  keep_best: ${size.lxmert_exec.keep_best}  # end with the epoch of the best validation accuracy, not the last
  label_smoothing: ${size.lxmert_exec.label_smoothing}
  restrict_answers: ${size.lxmert_exec.restrict_answers}  # to what the program can return
  lr: ${size.lxmert_exec.lr}
  weight_decay: 0.01
