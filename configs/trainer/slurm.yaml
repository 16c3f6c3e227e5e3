defaults:
  - default
  - _self_

# For srun, with one task for each GPU.
accelerator: gpu
devices: ${oc.decode:${oc.env:SLURM_NTASKS_PER_NODE,1}}
num_nodes: ${oc.decode:${oc.env:SLURM_NNODES,1}}
