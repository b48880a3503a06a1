"""A module per command, each with `add_flags` and `run`."""
