"""See what a language model expected, token by token.

model = token_surprise.load("openai-community/gpt2")
model.score("The cat sat on the mat.").tokens
"""

import os
from typing import Any

import token_surprise._installation  # noqa: F401

# isort: split
from inference.analyses.choices import Choice, RowChoices
from inference.analyses.comparing import ComparedSpan, Comparison, compare
from inference.analyses.conditions import Conditions, GroupMean, conditions
from inference.analyses.diverging import (
    DivergedToken,
    Divergence,
    DivergenceSummary,
    Passage,
    diverge,
)
from inference.analyses.explaining import Cause, Explanation
from inference.analyses.leads import Lead, Leads
from inference.analyses.lens import Layer, Lens
from inference.analyses.marking import ChoiceAccuracy
from inference.analyses.next import NextToken, NextTokens, NextWords
from inference.analyses.overview import accuracy
from inference.analyses.pairs import Accuracy
from inference.analyses.suggesting import Edit, Suggestions
from inference.analyses.suites import SuiteResult
from inference.analyses.worst import worst
from inference.analysis import OnProgress, finish
from inference.backends.protocol import Cancel
from inference.errors import InputError
from inference.files.question import AmbiguousFile
from inference.generation import Generation
from inference.hosted.scores import from_response
from inference.load import load_model
from inference.model import Model
from inference.records import Context
from inference.results.result import Result
from inference.results.scores import Pair, Scores
from inference.results.tokens import Alternative, GeneratedToken, NextWord, Summary, Token, Word
from inference.scoring.inputs import Scorable
from inference.settings import LoadOptions, ScoreOptions
from token_surprise.exports import export, notebook, plots, read_results, to_dataframe, to_own_table

__all__ = [
    "Accuracy",
    "Alternative",
    "AmbiguousFile",
    "Cancel",
    "Cause",
    "Choice",
    "ChoiceAccuracy",
    "ComparedSpan",
    "Comparison",
    "Conditions",
    "DivergedToken",
    "Divergence",
    "DivergenceSummary",
    "Edit",
    "Explanation",
    "GeneratedToken",
    "Generation",
    "GroupMean",
    "InputError",
    "Layer",
    "Lead",
    "Leads",
    "Lens",
    "Model",
    "NextToken",
    "NextTokens",
    "NextWord",
    "NextWords",
    "Pair",
    "Passage",
    "RowChoices",
    "Scores",
    "Suggestions",
    "SuiteResult",
    "Summary",
    "Token",
    "Word",
    "accuracy",
    "compare",
    "conditions",
    "divergence",
    "export",
    "from_response",
    "load",
    "read_results",
    "to_dataframe",
    "to_own_table",
    "worst",
]

# Given here, because the records lie below the layer that draws.
Scores._repr_html_ = Pair._repr_html_ = notebook.to_html  # type: ignore[attr-defined]
Result.plot = plots.plot


def load(model: str | os.PathLike[str] | None = None, **options: Any) -> Model:
    """Load a causal or masked language model by its Hub name or folder.

    `options` are the command line's loading flags, such as `precision` and `device`. What is not
    given comes from `TOKEN_SURPRISE_*` variables, or else has its default.
    """
    given = options if model is None else {**options, "model": model}
    return load_model(LoadOptions.from_environment(given))


def divergence(
    reference: Model,
    other: Model,
    text: Scorable,
    context: Context = "",
    *,
    progress: OnProgress | None = None,
    **options: Any,
) -> Divergence:
    """Find how far `other`'s prediction lies from `reference`'s at each token, in nats.

    The models must have one vocabulary. `progress` and `options` are those of `Model.score`.
    """
    checked = ScoreOptions.of(options)
    return finish(diverge(reference.job(), other.job(), text, context, checked), progress)
