"""The `surprise` task."""

import sys
from functools import partial
from typing import Any

from inference.analysis import Analysis, finish, together
from inference.job import Job
from inference.results.scores import Scores
from inference.scoring.scorer import score
from inference.settings import ScoreOptions
from inference.text.validation import check_text
from token_surprise.hosting.endpoint import request


def read_surprise(parameters: dict[str, Any]) -> request.Work:
    """Check the task's parameters, and return the function that answers it."""
    truncate = request.pop_truncate(parameters)
    window_options = request.pop_settings(parameters, ScoreOptions, only=("window", "stride"))
    request.refuse_unknown(parameters)
    return partial(_surprise, window_options, truncate)


def _surprise(
    window_options: dict[str, int], truncate: bool | int, job: Job, texts: list[Any]
) -> list[list[dict[str, Any]]]:
    """Score each text, and return its tokens' rows. By default a text gets only one window."""
    has_start_token = job.tokenizer.added_start_id is not None
    context_length = job.info.context_length
    text_tokens_per_window = context_length - 1 if has_start_token else context_length
    capacity = sys.maxsize if window_options else text_tokens_per_window  # windows fit any length
    options = ScoreOptions.of(
        {
            "start_token": has_start_token,
            "window": context_length,
            "words": "whitespace",
            "special_tokens": False,
            "alternatives": 1,
            **window_options,
        }
    )

    def start(text: Any) -> Analysis[Any, Scores]:
        """Return the analysis that scores a text, or its first tokens if it is truncated."""
        ids = job.tokenizer.encode(check_text(text, "input"))
        length = request.truncated_length_or_refuse(
            len(ids), capacity, truncate, capacity_reason=f"the model reads {capacity:,}"
        )
        is_truncated = length < len(ids)
        return score(job, ids[:length] if is_truncated else text, context="", options=options)

    return [_rows(finish(scoring)) for scoring in together(map(start, texts))]


def _rows(scores: Scores) -> list[dict[str, Any]]:
    """Return a row for each scored token, in the Endpoint's format.

    `rank` counts from 0, and `prob` is the total probability of the likelier tokens.
    """
    scored = [(token, token.rank) for token in scores.tokens if token.rank is not None]
    return [
        {
            "input": token.text,
            "rank": rank - 1,
            "prob": token.mass_above,
            "most_likely": token.alternatives[0].text,
            "position": position,
        }
        for position, (token, rank) in enumerate(scored)
    ]
