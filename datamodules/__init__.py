"""Reads the data sets, keeps them on disk in prepared form, and serves their samples to a module."""
