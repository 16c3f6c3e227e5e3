# The environment for model.detector=detectron2, which has no wheel on PyPI. `make detectron2` creates it.
# For a GPU, change `cpu*` to `cuda*`.
name: compvqa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=*=cpu*
  - pip
