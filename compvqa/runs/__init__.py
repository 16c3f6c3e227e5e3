"""Trainings and evaluations, and the run folders that they fill. Start at `training.py` or `evaluation.py`."""
