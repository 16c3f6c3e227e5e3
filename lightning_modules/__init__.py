"""One LightningModule per stage. Each turns a batch of samples into Records."""
