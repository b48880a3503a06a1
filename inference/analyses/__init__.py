"""What is worked out from several scorings: comparisons, explanations and minimal pairs."""
