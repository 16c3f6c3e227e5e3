"""One short file for each command, which reads its arguments and prints. `train.py` and `eval.py` need none."""
