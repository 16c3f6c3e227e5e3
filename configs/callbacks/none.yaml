# Add one with +callbacks.NAME._target_=CLASS, or with a file of your own in callbacks/.
{}
