"""From a command line, through Hydra, to typed and immutable Settings."""
