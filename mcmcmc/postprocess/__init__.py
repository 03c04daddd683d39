"""Results that need both the samples and the model."""
