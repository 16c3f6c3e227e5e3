# Arguments of Lightning's Trainer. Any other is set in the same way: trainer.NAME=VALUE.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto  # on several devices, DDP that allows unused parameters
precision: auto  # bf16 where the device has it and it is faster, fp16 for frozen models on older GPUs, else fp32
enable_progress_bar: true
fast_dev_run: false
