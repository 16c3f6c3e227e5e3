"""Loading models, running them fast and within memory, asking servers, and caching replies."""
