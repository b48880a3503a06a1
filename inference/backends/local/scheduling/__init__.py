"""The scheduler, which runs the model for all requests at once by continuous batching."""
