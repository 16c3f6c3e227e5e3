# Arguments of Lightning's Trainer. Add any other with +trainer.NAME=VALUE.
accelerator: auto
devices: 1
num_nodes: 1
precision: auto  # bf16 on a GPU that has it, fp32 elsewhere
enable_progress_bar: true
