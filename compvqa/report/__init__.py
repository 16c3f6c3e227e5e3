"""Self-contained pages of scores and traces."""
