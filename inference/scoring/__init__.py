"""From a text to its `Scores`."""
