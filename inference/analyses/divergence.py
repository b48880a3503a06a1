"""How far another model's predictions lie from a reference's, token by token, in nats."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, ClassVar, Never

import numpy as np

from inference.analyses.comparison import Change, Compared, sums_by_span
from inference.analysis import Analysis, Progress, begun
from inference.errors import InputError
from inference.files.entry import Entry
from inference.job import Job
from inference.records import Context, Record, names_of
from inference.results.measures import difference
from inference.results.result import Row
from inference.results.scores import Scores
from inference.results.tokens import Token
from inference.scoring.per_entry import failing, for_each
from inference.scoring.scorable import Scorable
from inference.scoring.scorer import TextScorer
from inference.scoring.windows import window_and_stride
from inference.settings import ScoreOptions
from inference.text.sentences import SENTENCE

ROWS_AT_ONCE = 16  # of logits, so that a CPU keeps them in its cache
PASSAGE_TOKENS = (8, 64)  # a shorter sentence joins the next, and a longer one is cut
LISTED_PASSAGES = 20


@dataclass(frozen=True, slots=True)
class DivergedToken(Record):
    """An unscored token has no numbers. `top_a` and `top_b` are the two models' first choices."""

    id: int
    text: str
    start: int
    end: int
    kl: float | None = None
    delta_p: float | None = None
    same_top: bool | None = None
    top_a: str | None = None
    top_b: str | None = None


@dataclass(frozen=True, slots=True)
class Passage(Record):
    text: str
    start: int
    end: int
    mean_kl: float | None  # None once it has been through JSON, if it was infinite


@dataclass(frozen=True, slots=True)
class DivergenceSummary(Record):
    scored_tokens: int
    mean_kl: float | None = None
    median_kl: float | None = None
    p99_kl: float | None = None
    max_kl: float | None = None
    same_top: float | None = None
    perplexity_ratio: float | None = None
    rms_delta_p: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Divergence(Compared):
    """`a` holds the reference's scores, and `b` the other model's."""

    COLUMNS: ClassVar = {
        **Compared.COLUMNS,
        "token": [*names_of(DivergedToken), "bits_a", "bits_b", "change"],
        "text": [*Compared.COLUMNS["text"], *names_of(DivergenceSummary)],
        "passage": names_of(Passage),
    }
    MEASURES: ClassVar = {"text": [*Compared.MEASURES["text"], "mean_kl"]}
    RANKED_BY: ClassVar = "mean_kl"

    summary: DivergenceSummary
    passages: tuple[Passage, ...] = ()  # those that moved most, the worst first
    tokens: tuple[DivergedToken, ...] = ()

    def __repr__(self) -> str:
        return f"Divergence(text={self.text[:40]!r}, summary={self.summary})"

    def changes(self, unit: str) -> list[Change]:
        if not (spans := super().changes(unit)):
            return []
        # A character of several tokens is drawn with the one that moved most.
        join: Any = sum if unit == "word" else max
        ends = [span.end for span in spans]
        kls = sums_by_span(((t.start, t.kl) for t in self.tokens), ends, join)
        return [span._replace(kl=kl) for span, kl in zip(spans, kls, strict=True)]

    def own_cells(self, unit: str) -> list[Row]:
        if self.fault or unit == "word":
            return super().own_cells(unit)
        if unit == "text":
            return [super().own_cells(unit)[0] | self.summary.to_dict()]
        if unit == "passage":
            return [passage.to_dict() for passage in self.passages]
        rows = []
        for token, a, b in zip(self.tokens, self.a.tokens, self.b.tokens, strict=True):
            bits = {"bits_a": a.surprisal, "bits_b": b.surprisal}
            rows.append(token.to_dict() | bits | {"change": difference(a.surprisal, b.surprisal)})
        return rows


def why_no_divergence(a: Job, b: Job) -> str | None:
    if a.info.is_masked or b.info.is_masked:
        return "KL needs two models that read from left to right, and one of these is masked"
    if not (a.info.has_whole_distribution and b.info.has_whole_distribution):
        return "KL needs every token's probability, and a model's server gives only the likeliest"
    if not a.tokenizer.vocabulary.is_like(b.tokenizer.vocabulary):
        return "KL needs two models with one vocabulary, and these have different ones"
    return None


def check_divergence(a: Job, b: Job) -> None:
    if why := why_no_divergence(a, b):
        raise InputError(f"{why}; to see the change in surprisal, use compare without KL.")


def diverge(
    reference: Job, other: Job, text: Scorable, context: Context, options: ScoreOptions
) -> Analysis[Never, Divergence]:
    """Give the other model just what the reference reads: its ids, start token and windows."""
    check_divergence(reference, other)
    window, stride = window_and_stride(options, reference.info.context_length)
    listed = max(options.alternatives, 1)
    options = replace(options, window=window, stride=stride, alternatives=listed)
    jobs = reference, replace(other, tokenizer=reference.tokenizer)
    return keep_in_step(*(TextScorer(job, text, context, options) for job in jobs))


def diverge_entries(
    reference: Job, other: Job, entries: Iterable[Entry], count: int, options: ScoreOptions
) -> Analysis[Divergence, None]:
    check_divergence(reference, other)
    sides = [failing(Scores, job, options) for job in (reference, other)]

    def start(entry: Entry) -> Analysis[Never, Divergence]:
        return diverge(reference, other, entry.scorable, entry.context, options)

    def failed(entry: Entry, error: str) -> Divergence:
        a, b = (side(entry, error) for side in sides)
        return Divergence(text=a.text, a=a, b=b, summary=DivergenceSummary(0))

    return for_each(entries, count, start, failed)


def keep_in_step(a: TextScorer, b: TextScorer) -> Analysis[Never, Divergence]:
    """Read with both models at one pace, so that only a few rows of logits exist at a time."""
    if not a.text.counts_as(b.text):
        raise InputError("KL needs the same tokens on both sides; use compare without KL.")
    yield Progress(0, len(a.text.ids))
    steps = begun(a.run("logits"))
    theirs = (b.logits for step in begun(b.run("logits")) if step.found)
    held: Any = ()
    kls: list[float] = []
    for step in steps:
        ours, parts = a.logits if step.found else (), []
        while len(ours):  # the two models' steps may be of different sizes
            held = held if len(held) else next(theirs)
            count = min(len(ours), len(held), ROWS_AT_ONCE)
            parts.append(_kl(ours[:count], held[:count]))
            ours, held = ours[count:], held[count:]
        kls += [value for part in parts for value in part.tolist()]
        yield Progress(step.done, step.total)
    for _ in theirs:  # its last steps may still be to come
        pass
    found = iter(kls)
    aligned = [next(found) if counts else None for counts in a.text.is_scored]
    return _divergence(a.scores, b.scores, aligned)


def _divergence(a: Scores, b: Scores, kls: list[float | None]) -> Divergence:
    tokens = tuple(map(_token, a.tokens, b.tokens, kls))
    passages = sorted(_passages(a.text, tokens), key=lambda each: -(each.mean_kl or 0))
    summary, worst = _summarise(tokens, a, b), tuple(passages[:LISTED_PASSAGES])
    return Divergence(text=a.text, a=a, b=b, summary=summary, passages=worst, tokens=tokens)


def _kl(p_logits: Any, q_logits: Any) -> Any:
    """One model may have more spare rows than the other. They spell nothing, and are left out."""
    width = min(p_logits.shape[1], q_logits.shape[1])
    p = p_logits[:, :width].log_softmax(dim=1)
    q = q_logits[:, :width].to(p.device).log_softmax(dim=1)
    # A token that the reference rules out gives 0 times infinity, and adds nothing.
    return q.neg_().add_(p).mul_(p.exp_()).nansum(dim=1).clamp_(min=0)


def _token(a: Token, b: Token, kl: float | None) -> DivergedToken:
    placed = DivergedToken(a.id, a.text, a.start, a.end)
    if a.logprob is None or b.logprob is None:
        return placed
    top_a, top_b = a.alternatives[0], b.alternatives[0]
    delta_p, same_top = math.exp(b.logprob) - math.exp(a.logprob), top_a.id == top_b.id
    return replace(
        placed, kl=kl, delta_p=delta_p, same_top=same_top, top_a=top_a.text, top_b=top_b.text
    )


def _summarise(tokens: Sequence[DivergedToken], a: Scores, b: Scores) -> DivergenceSummary:
    scored = [(t.kl, t.delta_p, t.same_top) for t in tokens if t.kl is not None]
    if not scored:
        return DivergenceSummary(0)
    kl, delta_p, same_top = np.array(scored, np.float64).T
    return DivergenceSummary(
        scored_tokens=len(scored),
        mean_kl=float(kl.mean()),
        median_kl=float(np.median(kl)),
        p99_kl=float(np.percentile(kl, 99)),
        max_kl=float(kl.max()),
        same_top=float(same_top.mean()),
        perplexity_ratio=(b.summary.perplexity or math.nan) / (a.summary.perplexity or math.nan),
        rms_delta_p=math.sqrt(np.square(delta_p).mean()),
    )


def _passages(text: str, tokens: Sequence[DivergedToken]) -> Iterator[Passage]:
    ends, (fewest, most) = {match.end() for match in SENTENCE.finditer(text)}, PASSAGE_TOKENS
    start, kls = 0, []
    for token, following in zip_longest(tokens, tokens[1:]):
        if token.kl is None:  # in a conversation, a passage keeps to one reply
            start = token.end if token.start else 0
            continue
        kls.append(token.kl)
        is_whole = token.text and len(kls) >= (fewest if token.end in ends else most)
        if is_whole or following is None or following.kl is None:
            yield Passage(text[start : token.end], start, token.end, sum(kls) / len(kls))
            start, kls = token.end, []
