"""English: what the wording of a question says."""
