"""Sequence-to-sequence parsers from questions to programs."""
