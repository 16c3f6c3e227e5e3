"""Frozen models that answer about an image or find things in it, for any method to use."""
