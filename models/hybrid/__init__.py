"""Programs that run on what frozen models see in a photo, and their weighing with a vision model's answer."""
