_target_: lightning_modules.optimization.cosine_warmup_decay
warmup: 0.1  # a share of all steps
