# The environment for model.detector=detectron2, which has no wheel on PyPI. `make detectron2` creates it.
# Its newest build with a torch that compvqa accepts is for Python 3.12.
# For a GPU, change `cpu*` to `cuda*`.
name: compvqa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=*=cpu*
  - pip
