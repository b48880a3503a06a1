"""Replies that a model wrote elsewhere, with the log-probabilities that its host gave."""
