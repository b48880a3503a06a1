"""A text as a masked model reads it: once for each token, with a mask in that token's place."""

import sys
from collections.abc import Iterator, Sequence

from inference.errors import InputError
from inference.job import Job
from inference.records import Context
from inference.scoring.prepared_text import PreparedText
from inference.scoring.scorable import Scorable, checked_input
from inference.scoring.windows import Window
from inference.settings import ScoreOptions

FREE_PASSES = 2  # `limit_rereading` counts only what is read beyond twice the text


class MaskedText(PreparedText):
    """A text whose windows give its pseudo-log-likelihood under a masked model."""

    windows_in_flight = 32

    def __init__(self, job: Job, text: Scorable, context: Context, options: ScoreOptions) -> None:
        text, context = checked_input(job.tokenizer.chat, text, context)
        if not isinstance(text, str) or not isinstance(context, str):
            raise InputError("A masked model reads plain text, not token ids or a chat; give text.")
        if options.special_tokens or options.start_token is False:
            raise InputError(
                "A masked model always reads a text between its own special tokens; leave "
                "`start_token` and `special_tokens` at their defaults."
            )
        super().__init__(job, text, context, options)
        self._end_ids = job.tokenizer.added_end_ids
        self._mask_id = job.tokenizer.pretrained.mask_token_id
        # How many tokens fit in a window, between the start token and the end tokens.
        self._capacity = self.settings.window - 1 - len(self._end_ids)
        if self._capacity < self.settings.stride:
            raise InputError(
                f"The `window` has room for {self._capacity:,} tokens between the model's special "
                "ones, which is less than the `stride`; change one of them."
            )
        self._word_numbers: Sequence[int | None]  # tokens with the same number are one word
        if options.masking == "word":
            word_numbers = job.tokenizer.word_numbers(self.leading_space + self.text)
            self._word_numbers = word_numbers[-len(self.ids) :]  # one for each of the text's ids
        else:
            self._word_numbers = range(len(self.ids))
        window_length = min(len(self.context_ids) + len(self.ids), self.settings.window)
        # Each token takes a forward pass over a whole window, and a server limits such rereading.
        extra_passes = max(len(self.ids) - FREE_PASSES, 0)
        job.count_against_rereading_limit(extra_passes * window_length)

    def windows(self, start: int = 0, stop: int = sys.maxsize) -> Iterator[Window]:
        """Yield a window for each token from `start` to `stop`, with that token masked.

        With word masking, the later tokens of its word are masked too. A window is the start token,
        an excerpt with the masks, the end tokens, and last the true id, which the back end scores
        at the first mask.
        """
        start_id, *context_ids = self.context_ids
        context_and_text = [*context_ids, *self.ids]
        for index in range(len(self.ids))[start:stop]:
            excerpt_start = self._excerpt_start(index, len(context_ids))
            excerpt = context_and_text[excerpt_start : excerpt_start + self._capacity]
            mask_start = len(context_ids) + index - excerpt_start
            # A word may go on past the excerpt, and then its masks end with the excerpt.
            mask_stop = min(mask_start + self._tokens_left_in_word(index), len(excerpt))
            excerpt[mask_start:mask_stop] = [self._mask_id] * (mask_stop - mask_start)
            true_id = self.ids[index]
            ids = (start_id, *excerpt, *self._end_ids, true_id)
            yield Window(ids, first=len(ids) - 1)

    def _excerpt_start(self, index: int, context_length: int) -> int:
        """Return where the excerpt around the text's token `index` starts, counting the context.

        Each block of `stride` tokens is read in one excerpt. The block lies in its middle, unless
        the excerpt would then begin before the context or end after the text.
        """
        stride = self.settings.stride
        block_start = context_length + index - index % stride
        margin = (self._capacity - stride) // 2
        latest_start = context_length + len(self.ids) - self._capacity
        return max(min(block_start - margin, latest_start), 0)

    def _tokens_left_in_word(self, index: int) -> int:
        """Count this token and the later ones of its word."""
        numbers = self._word_numbers
        end = index + 1
        while end < len(numbers) and numbers[end] == numbers[index]:
            end += 1
        return end - index
