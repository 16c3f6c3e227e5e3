"""The application: commands, run folders, tracking and the report."""

__version__ = "0.2.0"
