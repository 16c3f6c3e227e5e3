"""Fine-tuning the vision model."""
