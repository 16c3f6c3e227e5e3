"""Scores of answers and programs, as torchmetrics."""
