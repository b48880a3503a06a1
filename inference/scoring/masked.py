"""A text as a masked model reads it: once for each token, with a gap in that token's place."""

import sys
from collections.abc import Iterator, Sequence

from inference.errors import InputError
from inference.job import Job
from inference.records import Context
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable, as_read_by
from inference.settings import ScoreOptions


class MaskedText(PreparedText):
    windows_in_flight = 32

    def __init__(self, job: Job, text: Scorable, context: Context, options: ScoreOptions) -> None:
        text, context = as_read_by(job.tokenizer.chat, text, context)
        if not isinstance(text, str) or not isinstance(context, str):
            raise InputError("A masked model reads plain text, not token ids or a chat; give text.")
        if options.special_tokens or options.start_token is False:
            raise InputError(
                "A masked model always reads a text between its own special tokens; leave "
                "`start_token` and `special_tokens` at their defaults."
            )
        super().__init__(job, text, context, options)
        self._closing, self._gap = job.tokenizer.own_end_ids, job.tokenizer.pretrained.mask_token_id
        self._room = self.settings.window - 1 - len(self._closing)
        if self._room < self.settings.stride:
            raise InputError(
                f"The `window` has room for {self._room:,} tokens between the model's special "
                "ones, which is less than the `stride`; change one of them."
            )
        own_words = range(len(self.ids))
        self._words = self._word_numbers() if options.masking == "word" else own_words
        length = min(len(self.before) + len(self.ids), self.settings.window)
        job.count_rereading(max(len(self.ids) - 2, 0) * length)

    def windows(
        self, start: int = 0, stop: int = sys.maxsize
    ) -> Iterator[tuple[tuple[int, ...], int]]:
        """Yield a window for each token. The token itself comes last, as the answer."""
        lead, *context = self.before
        ids, stride = [*context, *self.ids], self.settings.stride
        for index in range(len(self.ids))[start:stop]:
            place, hidden = len(context) + index, 1
            while self._is_one_word(index, index + hidden):
                hidden += 1
            # Each stretch of `stride` tokens lies in the middle of its window.
            first = place - index % stride - (self._room - stride) // 2
            first = max(min(first, len(ids) - self._room), 0)
            seen = [*ids[first:place], *[self._gap] * hidden]
            seen += ids[place + hidden : first + self._room]
            window = (lead, *seen[: self._room], *self._closing, ids[place])
            yield window, len(window) - 1

    def _word_numbers(self) -> Sequence[int | None]:
        words = self.job.tokenizer.word_numbers(self.lead + self.text)
        return words[-len(self.ids) :]

    def _is_one_word(self, a: int, b: int) -> bool:
        return b < len(self._words) and self._words[a] == self._words[b]
