"""The `surprise` task."""

from typing import Any

from inference.backends.protocol import TEXTS_IN_FLIGHT, started_ahead
from inference.limits import Rereading
from inference.results.records import Scores
from inference.scoring.scoring import Scoring
from inference.settings import ScoreOptions
from inference.text.checks import check_text
from token_surprise.hosting.endpoint.request import (
    Call,
    allowed_length,
    refuse_unknown,
    split_inputs,
    take,
    take_truncate,
)


def surprise(call: Call, inputs: Any, parameters: dict[str, Any]) -> Any:
    model = call.model
    texts, is_batch = split_inputs(inputs)
    truncate = take_truncate(parameters)
    windows = take(parameters, ScoreOptions, only=("window", "stride"))
    refuse_unknown(parameters)
    has_start = model.tokenizer.own_start_id is not None
    options = ScoreOptions(
        start_token=has_start,
        alternatives=1,
        **{"window": model.info.context_length, **windows},
    )
    rereading = Rereading(call.limits)

    def start(text: Any) -> Scoring:
        ids = model.tokenizer.encode(check_text(text, "input"))
        room = max(len(ids), 1) if windows else model.info.context_length - has_start
        length = allowed_length(len(ids), room, truncate, f"the model reads {room:,}")
        kept = text if length == len(ids) else ids[:length]
        return Scoring(model.tokenizer, model.backend, kept, "", options, call.cancel, rereading)

    replies = [_rows(each.result()) for each in started_ahead(map(start, texts), TEXTS_IN_FLIGHT)]
    return replies if is_batch else replies[0]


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
