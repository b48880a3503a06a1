"""The entry for Hugging Face Inference Endpoints."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))  # hosts load this file by its path

from token_surprise.hosting.endpoint import EndpointHandler

__all__ = ["EndpointHandler"]
