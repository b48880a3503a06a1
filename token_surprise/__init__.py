"""See what a language model expected, token by token.

model = token_surprise.load("openai-community/gpt2")
model.score("The cat sat on the mat.").tokens
"""

import os
from typing import Any

import token_surprise._installation  # noqa: F401

# isort: split
from inference import VERSION as __version__
from inference.analyses.choice_accuracy import ChoiceAccuracy
from inference.analyses.choices import Choice, RowChoices
from inference.analyses.comparison import ComparedSpan, Comparison, compare
from inference.analyses.conditions import Conditions, GroupMean, conditions
from inference.analyses.divergence import (
    DivergedToken,
    Divergence,
    DivergenceSummary,
    Passage,
    diverge,
)
from inference.analyses.explanation import Cause, Explanation
from inference.analyses.leads import Lead, Leads
from inference.analyses.lens import Layer, Lens
from inference.analyses.next import NextToken, NextTokens, NextWords
from inference.analyses.overview import accuracy
from inference.analyses.pairs import Accuracy
from inference.analyses.suggestions import Edit, Suggestions
from inference.analyses.suites import SuiteResult
from inference.analyses.worst import worst
from inference.analysis import OnProgress, finish
from inference.backends.protocol import Cancel
from inference.errors import InputError
from inference.files.ambiguity import AmbiguousFile
from inference.generation import Generation
from inference.hosted.to_scores import from_response
from inference.load import ModelInMemory
from inference.model import Model
from inference.records import Context, Records
from inference.results.result import Result
from inference.results.scores import Pair, Scores
from inference.results.tokens import Alternative, GeneratedToken, NextWord, Summary, Token, Word
from inference.scoring.scorable import Scorable
from inference.settings import ScoreOptions
from token_surprise.exports import (
    display,
    export,
    methods,
    plots,
    read_results,
    to_dataframe,
    to_html,
    to_own_table,
)
from token_surprise.loading import load_by_name
from token_surprise.serving import RunningPage, serve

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
    "RunningPage",
    "Scores",
    "Suggestions",
    "SuiteResult",
    "Summary",
    "Token",
    "Word",
    "__version__",
    "accuracy",
    "compare",
    "conditions",
    "divergence",
    "export",
    "from_response",
    "load",
    "methods",
    "read_results",
    "serve",
    "to_dataframe",
    "to_html",
    "to_own_table",
    "worst",
]

# These methods are attached here, because `inference` may not import the code that draws.
Result._repr_html_ = to_html  # type: ignore[attr-defined]
Records._repr_html_ = display  # type: ignore[attr-defined]
Result.plot = plots.plot


def load(model: Any = None, *, tokenizer: Any = None, **options: Any) -> Model:
    """Load a causal or masked language model by its Hub name or folder.

    `options` are the command line's loading flags, such as `precision` and `device`. What is not
    given comes from `TOKEN_SURPRISE_*` variables, or else has its default.

    `model` may also be a transformers or PEFT model in memory, which needs its `tokenizer`. Its
    weights are shared, and it is never changed.
    """
    if model is not None and not isinstance(model, str | os.PathLike):
        return ModelInMemory(model, tokenizer, options)
    if tokenizer is not None:
        raise InputError("A model that is named brings its own tokenizer; leave out `tokenizer`.")
    return load_by_name(model, options)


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
    score_options = ScoreOptions.of(options)
    return finish(diverge(reference.job(), other.job(), text, context, score_options), progress)
