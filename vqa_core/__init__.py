"""The language that every part shares: questions, programs, scenes, records and metrics."""
