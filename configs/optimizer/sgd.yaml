_target_: torch.optim.SGD
lr: ${model.lr}
weight_decay: ${model.weight_decay}
momentum: 0.9
