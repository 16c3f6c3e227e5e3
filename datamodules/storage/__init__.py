"""What keeps a data set on disk: downloads, prepared tables and the region store."""
