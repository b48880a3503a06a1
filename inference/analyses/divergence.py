"""How far another model's predictions lie from a reference's, token by token, in nats."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, ClassVar, Never

import numpy as np

from inference.analyses.comparison import Change, Compared, reduce_by_span
from inference.analysis import Analysis, Progress, start_now
from inference.errors import InputError
from inference.files.entry import Entry
from inference.job import Job
from inference.records import Context, Record, names_of
from inference.results.measures import difference
from inference.results.result import Row
from inference.results.scores import Scores
from inference.results.tokens import Token
from inference.scoring.per_entry import failure_factory, for_each
from inference.scoring.scorable import Scorable
from inference.scoring.scorer import TextScorer
from inference.scoring.windows import window_and_stride
from inference.settings import ScoreOptions
from inference.text.sentences import SENTENCE

if TYPE_CHECKING:
    import torch

ROWS_AT_ONCE = 16  # of logits, so that a CPU keeps them in its cache
MIN_PASSAGE_TOKENS = 8  # a shorter sentence joins the next
MAX_PASSAGE_TOKENS = 64  # a longer sentence is cut
LISTED_PASSAGES = 20


@dataclass(frozen=True, slots=True)
class DivergedToken(Record):
    """How the two models' predictions differ at one token. An unscored token has no numbers.

    `top_a` and `top_b` are the two models' first choices.
    """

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
    """The KL divergence of two models. `a` has the reference's scores, and `b` the other's."""

    COLUMNS: ClassVar = {
        **Compared.COLUMNS,
        "token": [*names_of(DivergedToken), "bits_a", "bits_b", "change"],
        "text": [*Compared.COLUMNS["text"], *names_of(DivergenceSummary)],
        "passage": names_of(Passage),
    }
    MEASURES: ClassVar = {"text": [*Compared.MEASURES["text"], "mean_kl"]}
    RANKED_BY: ClassVar = "mean_kl"

    summary: DivergenceSummary
    passages: tuple[Passage, ...] = ()  # those with the largest mean KL, the largest first
    tokens: tuple[DivergedToken, ...] = ()

    def __repr__(self) -> str:
        return f"Divergence(text={self.text[:40]!r}, summary={self.summary})"

    def changes(self, unit: str) -> list[Change]:
        """Return the spans of `Compared.changes`, each with its KL.

        A word gets the sum of its tokens' KL. With any other unit, a span has several tokens only
        if they are the bytes of one character, and it gets their largest KL.
        """
        spans = super().changes(unit)
        if not spans:
            return []
        reduce: Callable[[list[float]], float] = sum if unit == "word" else max
        ends = [span.end for span in spans]
        kls = reduce_by_span(((token.start, token.kl) for token in self.tokens), ends, reduce)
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
    """Return the reason why these two models have no KL divergence, or None if they have one."""
    if a.info.is_masked or b.info.is_masked:
        return "KL needs two models that read from left to right, and one of these is masked"
    if not (a.info.has_whole_distribution and b.info.has_whole_distribution):
        return "KL needs every token's probability, and a model's server gives only the likeliest"
    if not a.tokenizer.vocabulary.is_compatible_with(b.tokenizer.vocabulary):
        return "KL needs two models with one vocabulary, and these have different ones"
    return None


def check_divergence(a: Job, b: Job) -> None:
    if why := why_no_divergence(a, b):
        raise InputError(f"{why}; to see the change in surprisal, use compare without KL.")


def diverge(
    reference: Job, other: Job, text: Scorable, context: Context, options: ScoreOptions
) -> Analysis[Never, Divergence]:
    """Find the KL divergence at each token of a text.

    The other model gets exactly what the reference reads: its ids, start token and windows.
    """
    check_divergence(reference, other)
    window, stride = window_and_stride(options, reference.info.context_length)
    alternatives = max(options.alternatives, 1)  # each model's first choice is reported
    options = replace(options, window=window, stride=stride, alternatives=alternatives)
    other = replace(other, tokenizer=reference.tokenizer)
    return diverge_in_lockstep(
        TextScorer(reference, text, context, options), TextScorer(other, text, context, options)
    )


def diverge_entries(
    reference: Job, other: Job, entries: Iterable[Entry], count: int, options: ScoreOptions
) -> Analysis[Divergence, None]:
    """Find each entry's KL divergence. A bad row gets a result with its error."""
    check_divergence(reference, other)
    failed_reference = failure_factory(Scores, reference, options)
    failed_other = failure_factory(Scores, other, options)

    def start(entry: Entry) -> Analysis[Never, Divergence]:
        return diverge(reference, other, entry.scorable, entry.context, options)

    def failed(entry: Entry, error: str) -> Divergence:
        a, b = failed_reference(entry, error), failed_other(entry, error)
        return Divergence(text=a.text, a=a, b=b, summary=DivergenceSummary(scored_tokens=0))

    return for_each(entries, count, start, failed)


def diverge_in_lockstep(a: TextScorer, b: TextScorer) -> Analysis[Never, Divergence]:
    """Run two scorers in step with each other, and compute the KL at each scored token.

    Logits are large, so each step's are used up before that scorer takes its next step.
    """
    if not a.text.scores_same_tokens_as(b.text):
        raise InputError("KL needs the same tokens on both sides; use compare without KL.")
    yield Progress(0, len(a.text.ids))
    # Both scorers start now, so that the two models work at the same time.
    # After a step that scored tokens, the scorer's `logits` has a row for each of those tokens.
    steps_a = start_now(a.run("logits"))
    batches_b = (b.logits for step in start_now(b.run("logits")) if step.found)
    logits_b: Any = ()  # [rows, vocabulary]: those of b that a has not matched yet
    kls: list[float] = []
    for step in steps_a:
        logits_a: Any = a.logits if step.found else ()
        step_kls = []
        while len(logits_a):  # the two models' steps may be of different sizes
            if not len(logits_b):
                logits_b = next(batches_b)
            count = min(len(logits_a), len(logits_b), ROWS_AT_ONCE)
            step_kls.append(_kl(logits_a[:count], logits_b[:count]))
            logits_a, logits_b = logits_a[count:], logits_b[count:]
        for tensor in step_kls:  # read only now, as each read waits for the device
            kls += tensor.tolist()
        yield Progress(step.done, step.total)
    for _ in batches_b:  # run b to its end, so that `b.scores` is ready
        pass
    remaining_kls = iter(kls)
    kl_by_token = [next(remaining_kls) if is_scored else None for is_scored in a.text.is_scored]
    return _divergence(a.scores, b.scores, kl_by_token)


def _divergence(a: Scores, b: Scores, kls: list[float | None]) -> Divergence:
    """Build the result from the two models' scores and each token's KL."""
    tokens = tuple(map(_diverged_token, a.tokens, b.tokens, kls))
    worst_first = sorted(_passages(a.text, tokens), key=lambda passage: -(passage.mean_kl or 0))
    return Divergence(
        text=a.text,
        a=a,
        b=b,
        summary=_summarise(tokens, a, b),
        passages=tuple(worst_first[:LISTED_PASSAGES]),
        tokens=tokens,
    )


def _kl(p_logits: "torch.Tensor", q_logits: "torch.Tensor") -> "torch.Tensor":
    """Return KL(p ‖ q) for each row of two tensors of [rows, vocabulary]."""
    # One model may pad its vocabulary more than the other. The padding spells nothing.
    width = min(p_logits.shape[1], q_logits.shape[1])
    log_p = p_logits[:, :width].log_softmax(dim=1)
    log_q = q_logits[:, :width].to(log_p.device).log_softmax(dim=1)
    terms = log_q.neg_().add_(log_p).mul_(log_p.exp_())  # p · (log p − log q), in place
    # A token that the reference rules out gives 0 times infinity, and adds nothing.
    return terms.nansum(dim=1).clamp_(min=0)


def _diverged_token(a: Token, b: Token, kl: float | None) -> DivergedToken:
    if a.logprob is None or b.logprob is None:
        return DivergedToken(a.id, a.text, a.start, a.end)
    top_a, top_b = a.alternatives[0], b.alternatives[0]
    return DivergedToken(
        id=a.id,
        text=a.text,
        start=a.start,
        end=a.end,
        kl=kl,
        delta_p=math.exp(b.logprob) - math.exp(a.logprob),
        same_top=top_a.id == top_b.id,
        top_a=top_a.text,
        top_b=top_b.text,
    )


def _summarise(tokens: Sequence[DivergedToken], a: Scores, b: Scores) -> DivergenceSummary:
    scored = [(token.kl, token.delta_p, token.same_top) for token in tokens if token.kl is not None]
    if not scored:
        return DivergenceSummary(scored_tokens=0)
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
    """Cut the scored tokens into passages, each with its mean KL.

    A passage ends at a sentence's end once it has `MIN_PASSAGE_TOKENS`, anywhere once it has
    `MAX_PASSAGE_TOKENS`, and always before an unscored token.
    """
    sentence_ends = {match.end() for match in SENTENCE.finditer(text)}
    start = 0
    kls = []
    for token, next_token in zip_longest(tokens, tokens[1:]):
        if token.kl is None:  # unscored, as between a conversation's replies
            is_at_text_start = token.start == 0  # such a token stays in the first passage
            start = 0 if is_at_text_start else token.end
            continue
        kls.append(token.kl)
        tokens_needed = MIN_PASSAGE_TOKENS if token.end in sentence_ends else MAX_PASSAGE_TOKENS
        # A character that is split over several tokens has its text in the last of them.
        ends_character = bool(token.text)
        is_complete = ends_character and len(kls) >= tokens_needed
        is_last_scored = next_token is None or next_token.kl is None
        if is_complete or is_last_scored:
            yield Passage(text[start : token.end], start, token.end, sum(kls) / len(kls))
            start = token.end
            kls = []
