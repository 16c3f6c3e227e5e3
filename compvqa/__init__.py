"""The application: commands, run folders, tracking and the report."""

__version__ = "0.1.0"
