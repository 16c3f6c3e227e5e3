defaults:
  - default
  - _self_

# Every GPU of this machine. batch_size is for each of them.
accelerator: gpu
devices: -1
