"""Files that any data set's folder may hold: graphs, regions and predictions."""
