"""The logit lens: what the model would predict if it stopped after each of its layers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Never

from inference.analysis import Analysis, Progress, rereads
from inference.backends.protocol import MASKED, BackendInfo, Request
from inference.errors import InputError
from inference.job import Job
from inference.records import Context, Record, optional
from inference.results.result import Row, TextResult
from inference.results.tokens import Token
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable
from inference.scoring.token_records import make_tokens
from inference.settings import ScoreOptions

NEARBY_TOKENS = 12  # how many are shown around one token
NEARBY_AFTER = 3  # how many of those follow it


@dataclass(frozen=True, slots=True)
class Layer(Record):
    """The text's tokens, as the model would score them if it stopped after one layer."""

    tokens: tuple[Token, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Lens(TextResult):
    """A text's scores at every layer, from first to last. The last is the model's output."""

    COLUMNS: ClassVar = {
        "token": ["text", "start", "end", "layer", "logprob", "rank", "top", "top_logprob"]
    }

    layers: tuple[Layer, ...] = ()
    first_token: int = optional(0)  # its index, if the layers hold only a part of the text

    def __repr__(self) -> str:
        return f"Lens(model={self.model!r}, text={self.text[:40]!r}, {len(self.layers)} layers)"

    def own_cells(self, unit: str) -> Iterator[Row]:
        for number, layer in enumerate(self.layers, 1):
            for token in layer.tokens:
                row = {**token.to_dict(), "layer": number}
                if token.alternatives:
                    top = token.alternatives[0]
                    row |= {"top": top.text, "top_logprob": top.logprob}
                yield row


def why_no_lens(info: BackendInfo) -> str | None:
    """Return the reason why this model has no logit lens, or None if it has one."""
    if info.is_masked:
        return MASKED
    return None if info.layer_count else "This model's back end does not show its layers"


@rereads(times=2)
def lens(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, near: int | None = None
) -> Analysis[Never, Lens]:
    """Score a text at every layer.

    With `near`, a token's index, only a few tokens around that token are scored, and each gets at
    least one alternative.
    """
    if why := why_no_lens(job.info):
        raise InputError(f"{why}; choose a causal model that runs on this machine.")
    prepared = PreparedText(job, text, context, options)
    labels = job.tokenizer.vocabulary.labels
    indices = range(len(prepared.ids))
    if near is not None:
        indices = _indices_near(near, len(prepared.ids))
        options = replace(options, alternatives=max(options.alternatives, 1))
    # A first token that nothing predicts has no score, and is the same in every layer.
    unpredicted = prepared.unpredicted_tokens() if 0 in indices else []
    tokens_by_layer = [list(unpredicted) for _ in range(job.info.layer_count)]
    next_index = indices.start + len(unpredicted)  # in the text, of the next token to score
    yield Progress(0, len(indices))
    for ids, first_scored in prepared.windows(next_index, indices.stop):
        scored_count = len(ids) - first_scored
        window_end = next_index + scored_count  # an index in the text
        request = Request.to_score(ids, first_scored, options.alternatives, extra="layers")
        stream = job.submit(request)
        for stats in stream:
            # `window_end` cuts off the stream's last row, which is for what follows the window.
            texts = prepared.texts[next_index : min(next_index + stats.size, window_end)]
            offset = prepared.offsets[next_index]
            # `stream.extra` has this step's stats for each layer.
            for layer_tokens, layer_stats in zip(tokens_by_layer, stream.extra, strict=True):
                tokens = make_tokens(Token, layer_stats, labels, texts, offset)
                layer_tokens.extend(prepared.blank_unscored(tokens, next_index))
            next_index += len(texts)
            yield Progress(next_index - indices.start, len(indices))
    layers = tuple(Layer(tuple(layer_tokens)) for layer_tokens in tokens_by_layer)
    return prepared.result(Lens, layers=layers, first_token=indices.start)


def _indices_near(index: int, token_count: int) -> range:
    """Return a range of `NEARBY_TOKENS` token indices, of which `NEARBY_AFTER` follow `index`.

    Near either end of the text, the range shifts to stay inside the text.
    """
    wanted_stop = max(index + 1 + NEARBY_AFTER, NEARBY_TOKENS)
    stop = min(wanted_stop, token_count)
    return range(max(stop - NEARBY_TOKENS, 0), stop)
