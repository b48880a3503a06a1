"""A text that is ready for the model: what the model reads, and which tokens are scored.

Every text that is scored goes through `PreparedText`, except a prompt that a generation echoes.
"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from inference.errors import InputError
from inference.job import Job
from inference.records import Context
from inference.results.result import ScoreSettings, TextResult
from inference.results.tokens import Token
from inference.scoring.context_ids import encode_context
from inference.scoring.scorable import (
    CheckedContext,
    OpenText,
    Scorable,
    checked_context,
    checked_input,
    checked_open_text,
)
from inference.scoring.score_settings import score_settings
from inference.scoring.tokenized_text import TextTokenizer, TextTokens, TokenizedText
from inference.scoring.windows import Window, cut_windows, tokens_reread
from inference.scoring.words import word_rule
from inference.settings import ScoreOptions
from inference.text.messages import Conversation

Kind = TypeVar("Kind", bound=TextResult)


class PreparedText:
    """A tokenised text with its context, its windows and the settings that its result records."""

    windows_in_flight = 1  # how many windows are submitted at once

    def __init__(self, job: Job, text: Scorable, context: Context, options: ScoreOptions) -> None:
        self.job = job
        self._options = options
        may_go_on = isinstance(text, OpenText)
        self._text_tokenizer = TextTokenizer(job, options, is_open=may_go_on)

        content, context, tokenized = self._check_and_tokenize(text, context)
        # `context_ids_for` needs the text as it was given, to join another context to it.
        self._given_string = content if isinstance(content, str) else None
        self.conversation = content if isinstance(content, Conversation) else None

        self.ids = tokenized.ids  # the text's tokens, without the context's
        self.texts = tokenized.texts  # each token's slice of `text`
        self.text = "".join(self.texts)
        self.offsets = [0, *accumulate(map(len, self.texts))]  # each token's start, then the end
        # The token ranges of a conversation's scored replies. A plain text has none.
        self.turns = tokenized.turns
        self.notes = tokenized.notes
        self.ends_in_space = tokenized.ends_in_space
        # A segment is a stretch of the text that is read after its own context ids.
        self._segments = tokenized.segments

        self._encoded_context = encoded = tokenized.context
        self.context = encoded.content
        self.leading_space = encoded.leading_space
        # All the ids before the text's first token, including the start token.
        self.context_ids = self._segments[0].context_ids
        self.start_ids = [] if encoded.start_id is None else [encoded.start_id]
        self.is_scored = self._scored_mask()  # [tokens]

        is_chat_context = not isinstance(context, str)
        is_reply_as_ids = isinstance(content, list) and is_chat_context
        if is_reply_as_ids:  # the model generated the reply in one window, so score it in one
            options = replace(options, window=options.window or job.info.context_length)
        self.settings = self._settings(options)
        self._check_context_fits_window()
        self._count_rereading()

    def _check_and_tokenize(
        self, text: Scorable, context: Context
    ) -> tuple[str | list[int] | Conversation, CheckedContext, TokenizedText]:
        """Return the checked text, the checked context, and their tokens."""
        tokenizer = self._text_tokenizer
        if isinstance(text, OpenText):  # a text that the model is to continue
            text_or_ids, appended_ids = checked_open_text(text)
            context = checked_context(context)
            tokenized = tokenizer.tokenize_open(text_or_ids, appended_ids, context)
            if isinstance(text_or_ids, str):
                text_or_ids = text_or_ids.removesuffix(" ")  # the space belongs to the next token
            return text_or_ids, context, tokenized
        content, context = checked_input(self.job.tokenizer.chat, text, context)
        if isinstance(content, Conversation):
            return content, context, tokenizer.tokenize_conversation(content)
        return content, context, tokenizer.tokenize(content, context)

    def _scored_mask(self) -> np.ndarray:
        """Mark the tokens that are scored: all that are predicted, or only a chat's replies."""
        is_scored = np.zeros(len(self.ids), bool)
        first_predicted = len(self.unpredicted_tokens())
        for span in self.turns or [range(len(self.ids))]:
            is_scored[max(span.start, first_predicted) : span.stop] = True
        return is_scored

    def _settings(self, options: ScoreOptions) -> ScoreSettings:
        encoded = self._encoded_context
        is_templated = self.conversation is not None or not isinstance(self.context, str)
        return replace(
            score_settings(self.job, options, encoded.start_id),
            words=word_rule(options.words, self.text),
            special_tokens=encoded.parses_special_tokens,
            joiner=encoded.joiner,
            template_date=self.job.tokenizer.chat.date if is_templated else None,
        )

    def _check_context_fits_window(self) -> None:
        """Refuse a context that leaves no room in the window for the text."""
        window = self.settings.window
        if len(self.context_ids) >= window:
            raise InputError(
                f"The context has {len(self.context_ids):,} tokens and fills the window of "
                f"{window:,}; shorten it or choose a larger `window`."
            )

    def _count_rereading(self) -> None:
        """Count the tokens that a small stride makes the model read again, and refuse too many."""
        length = len(self.context_ids) + len(self.ids)
        reread_count = tokens_reread(length, self.settings.window, self.settings.stride)
        self.job.count_against_rereading_limit(reread_count)

    def result(self, kind: type[Kind], notes: Iterable[str] = (), **fields: Any) -> Kind:
        """Build a result of the class `kind`, with this text, its settings and `fields`."""
        return kind(
            model=self.job.info.model,
            text=self.text,
            context=self.context,
            notes=(*self.notes, *notes),
            settings=self.settings,
            **fields,
        )

    def unpredicted_tokens(self) -> list[Token]:
        """Return the tokens that cannot be predicted: the first, if nothing comes before it."""
        if self.context_ids or not self.ids:
            return []
        return [Token(self.ids[0], self.texts[0], start=0, end=self.offsets[1])]

    def blank_unscored(self, tokens: Iterable[Token], first: int) -> Iterator[Token]:
        """Yield the tokens, with the numbers removed from those that are not scored.

        `first` is the index in this text of the first of the `tokens`.
        """
        for token, is_scored in zip(tokens, self.is_scored[first:], strict=False):
            yield token if is_scored else Token(token.id, token.text, token.start, token.end)

    def scores_same_tokens_as(self, other: "PreparedText") -> bool:
        """Tell whether both texts have the same tokens, and score the same ones."""
        return self.ids == other.ids and np.array_equal(self.is_scored, other.is_scored)

    def byte_count(self, start: int, stop: int) -> int:
        """Count the UTF-8 bytes of the scored tokens from `start` to `stop`, for bits per byte.

        Special tokens that were parsed as such do not count. For a conversation the range is
        ignored: all scored replies count, without the whitespace around each.
        """
        special_ids = self.job.tokenizer.vocabulary.special
        is_conversation = bool(self.turns)
        skips_special = is_conversation or self.settings.special_tokens
        first_scored = max(start, len(self.unpredicted_tokens()))
        spans = self.turns if is_conversation else [range(first_scored, stop)]
        count = 0
        for span in spans:
            indices = [n for n in span if self.ids[n] not in special_ids] if skips_special else span
            text = "".join(self.texts[n] for n in indices)
            if is_conversation:
                text = text.strip()
            count += len(text.encode())
        return count

    def windows(self, start: int = 0, stop: int = sys.maxsize) -> Iterator[Window]:
        """Yield the windows that score the text's tokens, or only those from `start` to `stop`."""
        # How many of the text's tokens come before the next window's first scored token.
        tokens_passed = len(self.unpredicted_tokens())
        for context_ids, segment_ids in self._ids_by_segment():
            # A lone token has no score, but its window still tells what may follow it.
            is_lone_token = len(context_ids) + len(segment_ids) == 1
            for window in self.windows_over(context_ids, segment_ids):
                # These are `start` and `stop`, counted from this window's first scored token.
                wanted_start = max(start - tokens_passed, 0)
                wanted_stop = min(stop - tokens_passed, window.scored_count)
                if wanted_start < wanted_stop or is_lone_token:
                    yield window.scoring_only(wanted_start, wanted_stop)
                tokens_passed += window.scored_count

    def _ids_by_segment(self) -> Iterator[tuple[list[int], list[int]]]:
        """Yield each segment's context ids and its own ids. Only a conversation has several."""
        edges = [*(segment.start for segment in self._segments), len(self.ids)]
        for segment, (start, stop) in zip(self._segments, pairwise(edges), strict=True):
            yield segment.context_ids, self.ids[start:stop]

    def windows_over(self, context_ids: list[int], ids: list[int]) -> Iterator[Window]:
        """Yield the windows that score any `ids` after `context_ids`, with this text's settings."""
        first = max(len(context_ids), 1)  # nothing predicts the very first token
        has_start = bool(self.start_ids)
        window, stride = self.settings.window, self.settings.stride
        return cut_windows([*context_ids, *ids], first, has_start, window, stride)

    def checked_index(self, index: int) -> int:
        """Check that a token exists and is predicted, and return its index from the start.

        A negative `index` counts from the end.
        """
        count = len(self.ids)
        if type(index) is not int or not -count <= index < count:
            raise InputError(f"The text has no token {index!r}; choose one from 0 to {count - 1}.")
        if index < 0:
            index += count
        if index < len(self.unpredicted_tokens()):
            raise InputError("Nothing comes before this token; choose a later one.")
        return index

    def ids_before(self, index: int) -> list[int]:
        """Return exactly the ids that the model reads before this token, in its window.

        An `index` of `len(self.ids)` asks for the ids before whatever follows the text.
        """
        if index < len(self.ids):
            ids, first = next(self.windows(index, index + 1))
            return list(ids[:first])
        all_ids = [*self.context_ids, *self.ids]
        if not all_ids:
            raise InputError("There is nothing to go on from; give a text, or `start_token=True`.")
        return self._keep_last(all_ids, self.settings.window - 1)  # room for the next token

    def leave_room_for(self, new_tokens: int, ids: list[int]) -> list[int]:
        """Drop the oldest ids, so that `new_tokens` more fit in the model's context.

        The start token stays. The room that is made is at most half of the model's context.
        """
        context_length = self.job.info.context_length
        return self._keep_last(ids, context_length - min(new_tokens, context_length // 2))

    def _keep_last(self, ids: list[int], max_length: int) -> list[int]:
        """Keep the start token, and as many of the last ids as make `max_length` in all."""
        if len(ids) <= max_length:
            return ids
        tail_length = max_length - len(self.start_ids)
        return [*self.start_ids, *ids[len(ids) - tail_length :]]

    def context_ids_for(self, context: CheckedContext) -> list[int]:
        """Return what `context_ids` would be for another context, with the same text."""
        options = replace(self._options, special_tokens=self._encoded_context.parses_special_tokens)
        return encode_context(self.job.tokenizer, context, self._given_string, options).ids

    def encode_at(self, offset: int, replacement: str) -> list[int]:
        """Tokenise `replacement` as if it stood at this character offset of the text."""
        if offset == 0:  # the space after the context is tokenised with the text's first word
            replacement = self.leading_space + replacement
        is_continuation = bool(offset or self.context)
        parse_special = self._encoded_context.parses_special_tokens
        return self.job.tokenizer.ids_of(replacement, parse_special, is_continuation)

    def split_continuation(self, leading_space: str, words: str) -> TextTokens:
        """Tokenise `words` as a continuation of a prefix of this text.

        `leading_space` is tokenised in front of them, but is left out of the tokens' texts.
        """
        return self._text_tokenizer.split(
            words, leading_space, self._encoded_context, is_continuation=True
        )
