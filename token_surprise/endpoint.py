"""The name under which earlier releases' `handler.py` imports the handler."""

from token_surprise.hosting.endpoint import EndpointHandler

__all__ = ["EndpointHandler"]
