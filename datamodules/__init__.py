"""Readers of the data sets, the region store and the toy set."""
