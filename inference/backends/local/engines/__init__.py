"""The ways to run a model's layers. `engine` says what one is, and `selection` lists them."""
