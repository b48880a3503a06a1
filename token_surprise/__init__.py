"""See what a language model expected, token by token.

model = token_surprise.load("openai-community/gpt2")
model.score("The cat sat on the mat.").tokens
"""

import os
from typing import Any

import token_surprise._installation  # noqa: F401

# isort: split
from inference.backend import Cancel
from inference.comparing import ComparedSpan, Comparison, compare
from inference.errors import InputError
from inference.explaining import Cause, Explanation
from inference.generation import Generation
from inference.model import Model
from inference.results import Alternative, GeneratedToken, Scores, Summary, Token, Word
from inference.settings import LoadOptions

__all__ = [
    "Alternative",
    "Cancel",
    "Cause",
    "ComparedSpan",
    "Comparison",
    "Explanation",
    "GeneratedToken",
    "Generation",
    "InputError",
    "Model",
    "Scores",
    "Summary",
    "Token",
    "Word",
    "compare",
    "load",
]


def load(model: str | os.PathLike[str] | None = None, **options: Any) -> Model:
    """Load a causal language model by its Hub name or folder.

    `options` are the command line's loading flags, such as `precision` and `device`. What is not
    given comes from `TOKEN_SURPRISE_*` variables, or else has its default.
    """
    checked = LoadOptions.from_environment(
        options if model is None else {**options, "model": model}
    )
    from inference.loading.load import load_model  # torch takes seconds to import

    return load_model(checked)
