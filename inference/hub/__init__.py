"""Finding and reading a model's files: weights, tokenizer, adapters and checkpoints."""
