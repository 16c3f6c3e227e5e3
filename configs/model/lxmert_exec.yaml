# @package _global_
stage: lxmert_exec
epochs: ${size.lxmert_exec.epochs}
batch_size: ${size.lxmert_exec.batch_size}
recurrence: paper  # or `gated`, or `none` for plain LXMERT
programs: gold
scenes: regions
lexicon: null

model:
  _target_: lightning_modules.lxmert_exec.LxmertExec.for_data
  recurrence: ${recurrence}
  pretrained: ${size.lxmert_exec.pretrained}
  pretrained_answers: null  # LXMERT's all_ans.json, to start from its answer head
  architecture: ${size.lxmert_exec.architecture}
  lr: ${size.lxmert_exec.lr}
  weight_decay: 0.01
