"""From options to typed settings, to resolved inputs, to answers."""
