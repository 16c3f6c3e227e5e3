"""Plain modules and inference engines, a folder per system."""
