"""Graph R-CNN: a detector, then heads that name its boxes and relate them."""
