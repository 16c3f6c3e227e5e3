"""The application: commands, run folders, tracking and the report."""
