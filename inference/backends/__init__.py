"""What runs a model: token ids go in, and numbers come out."""
