"""Scoring one text, window by window."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np

from inference.analysis import Analysis, Progress, finish
from inference.backends.protocol import Extra, Request, TokenStats
from inference.job import Job
from inference.records import Context
from inference.results.replies import replies_alone
from inference.results.scores import Scores
from inference.results.tokens import Summary, Token, Word
from inference.scoring.completions import with_completions
from inference.scoring.masked import MaskedText
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable
from inference.scoring.token_records import read_tokens, summarise
from inference.scoring.turns import find_turns
from inference.scoring.words import boundary_logs, find_words, unicode_cuts
from inference.settings import ScoreOptions
from inference.text.joining import UNSPACED_LETTER


def score(
    job: Job, text: Scorable, context: Context, options: ScoreOptions
) -> Analysis[Token, Scores]:
    reading = TextScorer(job, text, context, options)
    scoring = _with_ifd(job, reading, options) if options.ifd else reading.run()
    return (
        _completed(scoring, reading.text, options.completions) if options.completions else scoring
    )


def _completed(
    scoring: Analysis[Token, Scores], text: PreparedText, unit: str
) -> Analysis[Token, Scores]:
    return with_completions((yield from scoring), text, unit)


def _with_ifd(job: Job, reading: "TextScorer", options: ScoreOptions) -> Analysis[Token, Scores]:
    """A conversation's answer is its words, without the token that ends the turn."""
    scores = yield from reading.run()
    answer = replies_alone(scores)
    if not (scores.turns or scores.context):
        return replace(scores, notes=(*scores.notes, "It has no prompt, and so no ifd."))
    if not answer.text:
        return scores
    alone = finish(TextScorer(job, answer.text, "", replace(options, alternatives=0)).run())
    after, before = answer.summary.perplexity, alone.summary.perplexity
    return replace(scores, ifd=after / before if after and before else None)


class TextScorer:
    """One model's way through a text. `score` is all that most callers need of it."""

    def __init__(self, job: Job, text: Scorable, context: Context, options: ScoreOptions) -> None:
        self._job, self._alternatives = job, options.alternatives
        self.text = (MaskedText if job.info.is_masked else PreparedText)(
            job, text, context, options
        )
        self._parts: list[TokenStats] = []  # they have a last row for what may follow the text
        self._tokens = self.text.unscored()
        self._first = len(self._tokens)  # the token that the first row is for
        self.logits: Any = None  # if they were asked for: of the latest step's scored tokens

    def run(self, extra: Extra = None) -> Analysis[Token, Scores]:
        total, shown, is_masked = len(self.text.ids), 0, self._job.info.is_masked
        requests = (
            replace(Request.to_score(*each, self._alternatives, extra), is_cloze=is_masked)
            for each in self.text.windows()
        )
        streams = ((each, self._job.submit(each)) for each in requests)
        started = deque(islice(streams, self.text.windows_in_flight))
        yield Progress(0, total)
        while started:
            request, stream = started.popleft()
            wanted = len(request.ids) - request.first
            if len(self._tokens) + wanted == total:
                wanted += 1
            with closing(stream):
                for stats in stream:
                    self._add(stats.rows(0, wanted), stream.extra)
                    wanted -= stats.size
                    if shown < len(self._tokens):
                        yield Progress(len(self._tokens), total, self._tokens[shown:])
                        shown = len(self._tokens)
            started += islice(streams, 1)
        return self.scores

    def _add(self, stats: TokenStats, logits: Any) -> None:
        self._parts.append(stats)
        done, labels = len(self._tokens), self._job.tokenizer.vocabulary.labels
        texts = self.text.texts[done : done + stats.size]
        read = read_tokens(Token, stats, labels, texts, self.text.offsets[done])
        self._tokens += self.text.counted(read, done)
        if logits is not None:
            rows = np.flatnonzero(self.text.is_scored[done : len(self._tokens)])
            self.logits = logits[slice(len(rows)) if len(rows) == len(texts) else rows]

    @cached_property
    def scores(self) -> Scores:
        """Ask only once `run` has ended."""
        stats = TokenStats.join(self._parts)
        words, notes = self._words(stats)
        summary = self._summary(stats, 0, len(self._tokens))
        spans = {"tokens": (*self._tokens,), "words": (*words,), "turns": (*find_turns(self.text),)}
        return self.text.result(Scores, notes, summary=summary, **spans)

    def region_starts(self, ends: Sequence[int]) -> list[int]:
        """Give the index of each region's first token."""
        return [0, *(bisect_left(self.text.offsets, end) for end in ends[:-1])]

    def regions(self, ends: Sequence[int]) -> list[Scores]:
        """The scores, cut at these offsets. A token goes to the region that it starts in."""
        whole, stats = self.scores, TokenStats.join(self._parts)
        cuts = self.region_starts(ends)[1:]
        words, _ = self._words(stats, [self.text.offsets[cut] for cut in cuts])
        word_starts = [word.start for word in words]
        regions: list[Scores] = []
        for first, after in pairwise([0, *cuts, len(whole.tokens)]):
            start, end = self.text.offsets[first], self.text.offsets[after]
            own = words[bisect_left(word_starts, start) : bisect_left(word_starts, end)]
            tokens = tuple(_moved(token, -start) for token in whole.tokens[first:after])
            regions.append(
                replace(
                    whole,
                    text=whole.text[start:end],
                    notes=whole.notes if first == 0 < after else (),
                    summary=self._summary(stats, first, after),
                    tokens=tokens,
                    words=tuple(_moved(word, -start) for word in own),
                )
            )
        return regions

    def _summary(self, stats: TokenStats, start: int, stop: int) -> Summary:
        rows = np.flatnonzero(self.text.is_scored[start:stop]) + start - self._first
        own = TokenStats(*(each[rows] for each in stats))
        summary = summarise(stop - start, self.text.byte_count(start, stop), own)
        return replace(summary, curvature=None) if self._job.info.is_masked else summary

    def _words(self, stats: TokenStats, cuts: Sequence[int] = ()) -> tuple[list[Word], list[str]]:
        """Give the words of the scored text, also parted at the `cuts`, and notes about them."""
        text, vocabulary, info = self.text, self._job.tokenizer.vocabulary, self._job.info
        boundaries = boundary_logs(vocabulary.kinds(info.end_ids)[text.ids], stats.kind_mass)
        if info.is_masked:  # it sees the next word, so a boundary is never in doubt
            boundaries = [0.0] * len(boundaries)
        notes: list[str] = []
        if text.settings.words != "whitespace":
            found, notes = unicode_cuts(text.text, text.settings.words, text.offsets)
            cuts = sorted({*cuts, *found})
            for edge in (0, -1):
                if UNSPACED_LETTER.match(text.text[edge]):
                    boundaries[edge] = 0.0
        words = []
        for span in text.turns or [range(len(text.ids))]:
            has_end_token = bool(text.turns) and text.ids[span[-1]] in vocabulary.special
            own = self._tokens[span.start : span.stop - 1 if has_end_token else span.stop]
            words += find_words(text.text, own, boundaries[span.start :], cuts)
        return words, notes


def _moved(span: Any, offset: int) -> Any:
    return replace(span, start=span.start + offset, end=span.end + offset)
