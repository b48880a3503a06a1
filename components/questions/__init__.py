"""The questions that a visitor can ask about a scored text. `registry.py` lists them."""
