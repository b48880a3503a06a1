"""The `surprise` task."""

from functools import partial
from typing import Any

from inference.analysis import Analysis, finish, together
from inference.job import Job
from inference.results.scores import Scores
from inference.scoring.scorer import score
from inference.settings import ScoreOptions
from inference.text.validation import check_text
from token_surprise.hosting.endpoint import request


def read_surprise(given: dict[str, Any]) -> request.Work:
    truncate = request.take_truncate(given)
    windows = request.take(given, ScoreOptions, only=("window", "stride"))
    request.refuse_unknown(given)
    return partial(_surprise, windows, truncate)


def _surprise(windows: dict[str, Any], truncate: bool | int, job: Job, texts: list[Any]) -> Any:
    has_start, context = job.tokenizer.own_start_id is not None, job.info.context_length
    longest = context - 1 if has_start else context
    plain = {"window": context, "words": "whitespace", "special_tokens": False, "alternatives": 1}
    options = ScoreOptions.of({"start_token": has_start, **plain, **windows})

    def start(text: Any) -> Analysis[Any, Scores]:
        ids = job.tokenizer.encode(check_text(text, "input"))
        room = max(len(ids), 1) if windows else longest
        length = request.allowed_length(len(ids), room, truncate, f"the model reads {room:,}")
        return score(job, text if length == len(ids) else ids[:length], "", options)

    return [_rows(finish(each)) for each in together(map(start, texts))]


def _rows(scores: Scores) -> list[dict[str, Any]]:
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
