"""The commands as Python calls, which return objects that draw themselves in a notebook."""
