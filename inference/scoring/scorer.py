"""Scoring one text, window by window."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from inference.analysis import Analysis, Progress, finish
from inference.backends.protocol import Extra, Request, TokenStats
from inference.job import Job
from inference.records import Context
from inference.results.replies import scores_of_replies
from inference.results.scores import Scores
from inference.results.tokens import Summary, Token, Word
from inference.scoring.completions import with_completions
from inference.scoring.masked import MaskedText
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable
from inference.scoring.token_records import make_tokens, summarise
from inference.scoring.turns import find_turns
from inference.scoring.windows import Window
from inference.scoring.words import boundary_logprobs, find_words, unicode_cuts
from inference.settings import ScoreOptions
from inference.text.joining import UNSPACED_LETTER

if TYPE_CHECKING:
    import torch

Span = TypeVar("Span", Token, Word)


def score(
    job: Job, text: Scorable, context: Context, options: ScoreOptions
) -> Analysis[Token, Scores]:
    """Score a text after a context. Bad input is refused at once, before the first step."""
    scorer = TextScorer(job, text, context, options)
    scoring = _score_with_ifd(job, scorer, options) if options.ifd else scorer.run()
    if options.completions:
        return _add_completions(scoring, scorer.text, options.completions)
    return scoring


def _add_completions(
    scoring: Analysis[Token, Scores], text: PreparedText, unit: str
) -> Analysis[Token, Scores]:
    scores = yield from scoring
    return with_completions(scores, text, unit)


def _score_with_ifd(
    job: Job, scorer: "TextScorer", options: ScoreOptions
) -> Analysis[Token, Scores]:
    """Score an answer with and without its prompt, for its instruction-following difficulty.

    The IFD is the answer's perplexity after the prompt, divided by its perplexity with no prompt. A
    conversation's answer is the words of its replies, without the tokens that end the turns.
    """
    scores = yield from scorer.run()
    if not scores.turns and not scores.context:
        return replace(scores, notes=(*scores.notes, "It has no prompt, and so no ifd."))
    prompted = scores_of_replies(scores)
    if not prompted.text:  # the replies are empty
        return scores
    unprompted = finish(TextScorer(job, prompted.text, "", replace(options, alternatives=0)).run())
    with_prompt = prompted.summary.perplexity
    without_prompt = unprompted.summary.perplexity
    ifd = with_prompt / without_prompt if with_prompt and without_prompt else None
    return replace(scores, ifd=ifd)


class TextScorer:
    """Scores one text with one model. Most callers need only the function `score`."""

    def __init__(self, job: Job, text: Scorable, context: Context, options: ScoreOptions) -> None:
        self._job = job
        self._alternatives = options.alternatives
        text_class = MaskedText if job.info.is_masked else PreparedText
        self.text = text_class(job, text, context, options)
        # One `TokenStats` for each step of the model, with a row for each token. The last has an
        # extra row, which predicts the token after the text.
        self._stats: list[TokenStats] = []
        # The tokens done so far. A first token that nothing predicts is done from the start.
        self._tokens = self.text.unpredicted_tokens()
        self._first_predicted_index = len(self._tokens)  # row 0 of the stats is for this token
        # [scored tokens of the latest step, vocabulary], if `run` was asked for logits
        self.logits: torch.Tensor | None = None

    def run(self, extra: Extra = None) -> Analysis[Token, Scores]:
        """Score each window in turn, and yield the new tokens after each step of the model.

        With `extra="logits"`, `self.logits` holds the logits of the tokens that were just yielded.
        """
        total = len(self.text.ids)
        yielded_count = 0
        requests = (self._request_for(window, extra) for window in self.text.windows())
        # This is lazy: a window is submitted only when `islice` takes it.
        submissions = ((request, self._job.submit(request)) for request in requests)
        in_flight = deque(islice(submissions, self.text.windows_in_flight))
        yield Progress(0, total)
        while in_flight:
            request, stream = in_flight.popleft()
            # The stream has a row of stats for each scored token, and then one that predicts the
            # token after the window. Only the last window keeps that extra row.
            rows_left = self._rows_to_keep(request)
            with closing(stream):
                for stats in stream:
                    self._append_stats_and_tokens(stats.rows(0, rows_left), stream.extra)
                    rows_left -= stats.size
                    if yielded_count < len(self._tokens):
                        yield Progress(len(self._tokens), total, self._tokens[yielded_count:])
                        yielded_count = len(self._tokens)
            in_flight.extend(islice(submissions, 1))  # submit the next window, if there is one
        return self.scores

    def _request_for(self, window: Window, extra: Extra) -> Request:
        request = Request.to_score(window.ids, window.first, self._alternatives, extra)
        return replace(request, is_cloze=self._job.info.is_masked)

    def _rows_to_keep(self, request: Request) -> int:
        """Return how many rows of stats to keep from the next window's request.

        The model gives a row for each scored token, and one more that predicts the token after the
        window. That extra row is kept only at the end of the text.
        """
        window_tokens = len(request.ids) - request.first  # the ids before `first` are context
        is_last_window = len(self._tokens) + window_tokens == len(self.text.ids)
        return window_tokens + 1 if is_last_window else window_tokens

    def _append_stats_and_tokens(self, stats: TokenStats, logits: "torch.Tensor | None") -> None:
        """Record one step's stats and tokens, and keep any logits of its scored tokens."""
        self._stats.append(stats)
        start = len(self._tokens)  # the index of this step's first token
        labels = self._job.tokenizer.vocabulary.labels
        token_texts = self.text.texts[start : start + stats.size]
        tokens = make_tokens(Token, stats, labels, token_texts, self.text.offsets[start])
        self._tokens += self.text.blank_unscored(tokens, start)
        if logits is not None:
            self.logits = _scored_rows(logits, self.text.is_scored[start : len(self._tokens)])

    @cached_property
    def scores(self) -> Scores:
        """The whole text's scores. Ask for them only after `run` has ended."""
        stats = TokenStats.join(self._stats)
        words, notes = self._words(stats)
        return self.text.result(
            Scores,
            notes,
            summary=self._summary(stats, 0, len(self._tokens)),
            tokens=tuple(self._tokens),
            words=tuple(words),
            turns=tuple(find_turns(self.text)),
        )

    def region_starts(self, ends: Sequence[int]) -> list[int]:
        """Return each region's first token index, given the character offsets where regions end."""
        return [0, *(bisect_left(self.text.offsets, end) for end in ends[:-1])]

    def regions(self, ends: Sequence[int]) -> list[Scores]:
        """Split the text's scores into regions, which end at these character offsets.

        A token belongs to the region that it starts in. Each region's offsets count from its own
        start, and only the region with the text's first token keeps the notes.
        """
        whole = self.scores
        stats = TokenStats.join(self._stats)
        token_cuts = self.region_starts(ends)[1:]
        character_cuts = [self.text.offsets[cut] for cut in token_cuts]
        # Find the words again, because a word that crosses a region's end must be split there.
        all_words, _notes = self._words(stats, cuts=character_cuts)
        word_starts = [word.start for word in all_words]
        regions: list[Scores] = []
        for first, stop in pairwise([0, *token_cuts, len(whole.tokens)]):
            start, end = self.text.offsets[first], self.text.offsets[stop]
            words = all_words[bisect_left(word_starts, start) : bisect_left(word_starts, end)]
            has_first_token = first == 0 and stop > 0
            region = replace(
                whole,
                text=whole.text[start:end],
                notes=whole.notes if has_first_token else (),
                summary=self._summary(stats, first, stop),
                tokens=tuple(_shifted(token, -start) for token in whole.tokens[first:stop]),
                words=tuple(_shifted(word, -start) for word in words),
            )
            regions.append(region)
        return regions

    def _summary(self, stats: TokenStats, start: int, stop: int) -> Summary:
        """Summarise the tokens from `start` to `stop`."""
        # `stats` has no row for a first token that nothing predicts, which shifts the rest.
        scored_indices = np.flatnonzero(self.text.is_scored[start:stop]) + start
        rows = scored_indices - self._first_predicted_index
        scored_stats = TokenStats(*(column[rows] for column in stats))
        summary = summarise(stop - start, self.text.byte_count(start, stop), scored_stats)
        # The curvature needs a true likelihood, which a masked model does not give.
        return replace(summary, curvature=None) if self._job.info.is_masked else summary

    def _words(self, stats: TokenStats, cuts: Sequence[int] = ()) -> tuple[list[Word], list[str]]:
        """Return the text's words, also split at the offsets in `cuts`, and notes about them."""
        text = self.text
        log2_boundary_probs = self._log2_boundary_probs(stats)  # [tokens + 1]
        notes: list[str] = []
        if text.settings.words != "whitespace":
            word_cuts, notes = unicode_cuts(text.text, text.settings.words, text.offsets)
            cuts = sorted({*cuts, *word_cuts})
        special_ids = self._job.tokenizer.vocabulary.special
        words = []
        # A conversation has words only in its scored replies, without the token that ends each.
        for span in text.turns or [range(len(text.ids))]:
            has_end_token = bool(text.turns) and text.ids[span[-1]] in special_ids
            stop = span.stop - 1 if has_end_token else span.stop
            tokens = self._tokens[span.start : stop]
            words += find_words(text.text, tokens, log2_boundary_probs[span.start :], cuts)
        return words, notes

    def _log2_boundary_probs(self, stats: TokenStats) -> list[float]:
        """Return log₂ of a word boundary's probability before each token, and after the last.

        A 0 means that the boundary is certain, so that no word is corrected for it.
        """
        text, info = self.text, self._job.info
        token_kinds = self._job.tokenizer.vocabulary.kinds(info.end_ids)[text.ids]
        log2_probs = boundary_logprobs(token_kinds, stats.kind_mass)
        if info.is_masked:  # it sees the next word, so a boundary is never in doubt
            return [0.0] * len(log2_probs)
        if text.settings.words != "whitespace":
            # In a script without spaces, the text's start and end have no boundary to correct for.
            if UNSPACED_LETTER.match(text.text[0]):
                log2_probs[0] = 0.0
            if UNSPACED_LETTER.match(text.text[-1]):
                log2_probs[-1] = 0.0
        return log2_probs


def _scored_rows(logits: "torch.Tensor", is_scored: np.ndarray) -> "torch.Tensor":
    """Return the rows of one step's logits that belong to scored tokens.

    `is_scored` has a flag for each token. `logits` may have one more row, for the token after them.
    """
    if is_scored.all():
        return logits[: len(is_scored)]  # a slice copies nothing
    return logits[np.flatnonzero(is_scored)]


def _shifted(span: Span, offset: int) -> Span:
    return replace(span, start=span.start + offset, end=span.end + offset)
