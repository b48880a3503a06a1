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
from inference.scoring.token_records import read_tokens
from inference.settings import ScoreOptions

NEARBY_TOKENS, NEARBY_AFTER = 12, 3


@dataclass(frozen=True, slots=True)
class Layer(Record):
    tokens: tuple[Token, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Lens(TextResult):
    """`layers` has an entry for each block, from first to last. The last is the model's output."""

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
                for top in token.alternatives[:1]:
                    row |= {"top": top.text, "top_logprob": top.logprob}
                yield row


def why_no_lens(info: BackendInfo) -> str | None:
    if info.is_masked:
        return MASKED
    return None if info.layer_count else "This model's back end does not show its layers"


@rereads(times=2)
def lens(
    job: Job, text: Scorable, context: Context, options: ScoreOptions, near: int | None = None
) -> Analysis[Never, Lens]:
    """With `near`, the layers hold only a few tokens around that one, each with its top guess."""
    if why := why_no_lens(job.info):
        raise InputError(f"{why}; choose a causal model that runs on this machine.")
    prepared, labels = PreparedText(job, text, context, options), job.tokenizer.vocabulary.labels
    part = range(len(prepared.ids))
    if near is not None:
        part = part[: max(near + 1 + NEARBY_AFTER, NEARBY_TOKENS)][-NEARBY_TOKENS:]
        options = replace(options, alternatives=max(options.alternatives, 1))
    layers = [prepared.unscored() if 0 in part else [] for _ in range(job.info.layer_count)]
    done = part.start + len(layers[0])
    yield Progress(0, len(part))
    for ids, first in prepared.windows(done, part.stop):
        end = done + len(ids) - first
        stream = job.submit(Request.to_score(ids, first, options.alternatives, "layers"))
        for readings in stream:
            texts = prepared.texts[done : min(done + readings.size, end)]
            for tokens, own in zip(layers, stream.extra, strict=True):
                read = read_tokens(Token, own, labels, texts, prepared.offsets[done])
                tokens.extend(prepared.counted(read, done))
            done += len(texts)
            yield Progress(done - part.start, len(part))
    found = tuple(Layer(tuple(tokens)) for tokens in layers)
    return prepared.result(Lens, layers=found, first_token=part.start)
