"""What stands behind the vision API: frozen vision models, or true scene graphs."""
