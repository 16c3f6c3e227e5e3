"""The run folder: its description, its Records, and finding an earlier one."""
