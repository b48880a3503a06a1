"""The model: loading, prompts, scoring and generation. Internal: import `token_surprise`."""

VERSION = "0.3.0"
