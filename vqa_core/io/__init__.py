"""Files: the cache, digests of code, and the text, tables and photos that users bring."""
