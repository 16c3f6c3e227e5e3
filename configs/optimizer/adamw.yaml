# Biases and norms get no weight decay.
_target_: torch.optim.AdamW
lr: ${model.lr}
weight_decay: ${model.weight_decay}
