"""The vLLM back end."""
