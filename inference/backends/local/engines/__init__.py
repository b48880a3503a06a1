"""Three ways to run a model's layers, each behind the `Runner` interface."""
