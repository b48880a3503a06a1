"""A file for each analysis, with its result. `inference/analysis.py` has their shape."""
