"""Reading the files that users bring: text, tables, and the photos inside them."""
