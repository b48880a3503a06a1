"""The loaded model that every interface shares."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from inference.analyses.explaining import Cause, Explaining, Explanation
from inference.analyses.pairs import pair_up
from inference.backends.protocol import TEXTS_IN_FLIGHT, Backend, Cancel, Request, started_ahead
from inference.errors import InputError, TooLong
from inference.files.file import File
from inference.files.options import PairOptions, TextOptions
from inference.files.texts import Texts, open_texts
from inference.generation import Generation
from inference.limits import NO_LIMITS
from inference.results.records import Message, Pair, Scores
from inference.scoring.many import score_entries
from inference.scoring.scoring import Progress, Scoring
from inference.settings import Sampling, ScoreOptions
from inference.text.chat import check_messages
from inference.text.checks import check_text
from inference.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Model:
    """A language model that scores and writes text. Several threads may use it at once."""

    def __init__(self, tokenizer: Tokenizer, backend: Backend) -> None:
        self.tokenizer = tokenizer
        self.backend = backend
        self.info = backend.info
        self.name = backend.info.model
        self.chat_format = tokenizer.chat
        self.token_kinds = tokenizer.vocabulary.kinds(self.info.end_ids)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.info.summary})"

    def score(
        self,
        text: str | Sequence[int],
        context: str | Sequence[Message] = "",
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Scores:
        """Score a text, or its token ids, after a context that is read but not scored.

        `options` are `start_token`, `alternatives`, `window` and `stride`. `progress` is called
        with the tokens done and the tokens in all.
        """
        return self.start_scoring(text, context, **options).result(progress)

    def score_many(
        self,
        texts: Iterable[str | Sequence[int]],
        context: str | Sequence[Message] = "",
        **options: Any,
    ) -> Iterator[Scores]:
        """Score texts in batches, and yield their scores in order."""
        if isinstance(texts, str):
            raise InputError("score_many takes several texts; for one text use score.")
        checked = ScoreOptions.of(options)
        scorings = (
            Scoring(self.tokenizer, self.backend, text, context, checked, Cancel())
            for text in texts
        )
        return (scoring.result() for scoring in started_ahead(scorings, TEXTS_IN_FLIGHT))

    def score_file(
        self, paths: Paths, context: str | Sequence[Message] = "", **options: Any
    ) -> Iterator[Scores]:
        """Score one file or several, and yield the scores of each text or row in order.

        `options` are those of `score`, and those of `TextOptions`, such as `column` and `lines`.
        """
        scoring, reading = ScoreOptions.split(options)
        texts = open_texts(_files(paths), TextOptions.of(reading), context, NO_LIMITS)
        return self._score_texts(texts, scoring)

    def score_pairs(
        self, paths: Paths, context: str | Sequence[Message] = "", **options: Any
    ) -> Iterator[Pair]:
        """Score a table of minimal pairs, whose columns are `good` and `bad`."""
        scoring, reading = ScoreOptions.split(options)
        texts = open_texts(_files(paths), PairOptions.of(reading), context, NO_LIMITS)
        return pair_up(self._score_texts(texts, scoring))

    def _score_texts(self, texts: Texts, options: ScoreOptions) -> Iterator[Scores]:
        for reading in texts.readings:
            logger.info(reading)
        for note in texts.notes:
            logger.warning(note)
        return score_entries(self.tokenizer, self.backend, texts.entries(), options, Cancel())

    def start_scoring(
        self,
        text: str | Sequence[int],
        context: str | Sequence[Message] = "",
        *,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> Scoring:
        """Like `score`, for a caller that shows tokens as they come."""
        return Scoring(
            self.tokenizer,
            self.backend,
            text,
            context,
            ScoreOptions.of(options),
            cancel or Cancel(),
        )

    def explain(
        self,
        text: str | Sequence[int],
        token_index: int,
        context: str | Sequence[Message] = "",
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Explanation:
        """How many bits more surprising a token is without each earlier sentence in turn.

        `within=span` tests the words of a span from an earlier explanation instead. The other
        `options` are `start_token` and `window`.
        """
        return self.start_explaining(text, token_index, context, **options).result(progress)

    def start_explaining(
        self,
        text: str | Sequence[int],
        token_index: int,
        context: str | Sequence[Message] = "",
        *,
        within: Cause | None = None,
        cancel: Cancel | None = None,
        **options: Any,
    ) -> Explaining:
        """Like `explain`, for a caller that shows spans as they come."""
        checked = ScoreOptions.of(options)
        return Explaining(
            self.tokenizer,
            self.backend,
            text,
            token_index,
            context,
            within,
            checked,
            cancel or Cancel(),
        )

    def generate(
        self,
        prompt: str | Sequence[int],
        *,
        echo: bool = False,
        cancel: Cancel | None = None,
        **sampling: Any,
    ) -> Generation:
        """Continue a prompt, yielding a record per token. See `Sampling` for the settings.

        With `echo` the prompt's tokens get records first, from the same pass.
        """
        ids = self.prompt_ids(prompt)
        return self._generate(ids, (), Sampling.of(sampling), cancel, echo=echo)

    def chat(
        self,
        messages: Sequence[Message],
        *,
        begin: str | Sequence[int | str] = (),
        drop_turns: bool = True,
        cancel: Cancel | None = None,
        **sampling: Any,
    ) -> Generation:
        """Reply to a conversation, yielding a record per token.

        The reply goes on from a last message of the assistant's, and then from `begin`: text or
        token ids, which get records too. If the conversation outgrows the context, its oldest
        turns leave the prompt, and the result's `dropped_messages` counts them; without
        `drop_turns` that is an error.
        """
        settings, messages = Sampling.of(sampling), check_messages(messages)
        opens_text = messages[-1]["role"] == "user" or not messages[-1]["content"]
        begun = self.chat_format.encode_beginning(begin, opens_text)
        context_length = self.info.context_length
        reserved = max(len(begun) + 1, min(settings.max_new_tokens, context_length // 2))
        room = context_length - reserved if drop_turns else sys.maxsize
        ids, dropped = self.chat_format.fit(messages, room)
        if dropped:
            logger.warning("The oldest %d messages do not fit the context; left out.", dropped)
        settings = replace(settings, stop=settings.stop + self.chat_format.stop)
        return self._generate(
            ids, begun, settings, cancel, opens_text=opens_text, dropped_messages=dropped
        )

    def prompt_ids(self, prompt: str | Sequence[int]) -> list[int]:
        """Tokenise a prompt as transformers would. Token ids are taken as they are."""
        if isinstance(prompt, list | tuple) and all(type(index) is int for index in prompt):
            ids = list(prompt)
        else:
            ids = self.tokenizer.encode_marked(check_text(prompt, "prompt"))
            ids = ids and self.tokenizer.with_own_start(ids)
        if not ids:
            raise InputError("The prompt is empty; give some text to continue.")
        return ids

    def check_ids(self, ids: Sequence[int]) -> None:
        self.info.check_ids(ids)

    def room_after(self, prompt_length: int) -> int:
        """How many new tokens fit after a prompt."""
        if prompt_length >= self.info.context_length:
            raise TooLong(
                f"The prompt has {prompt_length:,} tokens, which leaves no room for a reply in "
                f"this model's context of {self.info.context_length:,}; shorten it."
            )
        return self.info.context_length - prompt_length

    def _generate(
        self,
        prompt: list[int],
        begun: Sequence[int],
        sampling: Sampling,
        cancel: Cancel | None,
        echo: bool = False,
        **details: Any,
    ) -> Generation:
        ids = (*prompt, *begun)
        self.check_ids(ids)
        length = min(sampling.max_new_tokens, self.room_after(len(ids)))
        end_ids = frozenset() if sampling.ignore_eos else self.info.end_ids
        first = 1 if echo else len(prompt)
        request = Request(ids, first, replace(sampling, max_new_tokens=length), end_ids)
        stream = self.backend.submit(request, cancel or Cancel())
        return Generation(
            request, stream, self.tokenizer.vocabulary, len(prompt), echo=echo, **details
        )


def _files(paths: Paths) -> list[File]:
    return [File.at(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
