"""Measurements beside plain transformers and other engines. See docs/speed.md."""
