"""Speed as a ratio to a fair baseline in the same run: `python -m benchmarks NAME`."""
