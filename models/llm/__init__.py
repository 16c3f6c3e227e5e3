"""Frozen language models, local or served, for any method to use."""
