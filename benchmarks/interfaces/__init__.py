"""Every feature through each interface that offers it, against the model's own time."""
