"""Tokenising each kind of input to `PreparedText`: a text, ids, an open text or a conversation.

An open text is one that the model is to continue. It may be empty, and a space at its end is left
for the next token.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from inference.job import Job
from inference.scoring.context_ids import EncodedContext, encode_context
from inference.scoring.scorable import CheckedContext, notes_on_invisible
from inference.settings import ScoreOptions
from inference.text.messages import Conversation
from inference.text.transcript import turns_of


class Segment(NamedTuple):
    """The text's tokens from `start` up to the next segment, which are read after `context_ids`.

    A text is one segment, unless a chat template rewrites a conversation's earlier turns.
    """

    start: int
    context_ids: list[int]


@dataclass(frozen=True, kw_only=True)
class TokenizedText:
    """A text's tokens, and what the model reads before them."""

    ids: list[int]
    texts: list[str]  # each token's slice of the text
    context: EncodedContext
    segments: list[Segment]
    notes: tuple[str, ...] = ()
    turns: Sequence[range] = ()  # the token ranges of a conversation's scored replies
    ends_in_space: bool = False  # whether an open text leaves a space for the next token


class TextTokens(NamedTuple):
    ids: list[int]
    texts: list[str]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TextTokenizer:
    """Tokenises inputs for one job, under one set of options."""

    job: Job
    options: ScoreOptions
    is_open: bool  # whether the text may go on

    def tokenize(self, text: str | list[int], context: CheckedContext) -> TokenizedText:
        """Tokenise a text, or take its token ids, after a context."""
        encoded_context = self._encode_context(context, text)
        return self._tokenize_after(text, encoded_context, has_context=bool(context))

    def tokenize_open(
        self, text: str | list[int], appended_ids: list[int], context: CheckedContext
    ) -> TokenizedText:
        """Tokenise an open text, and add the `appended_ids` after it unchanged."""
        tokenized = self._tokenize_unfinished(text, context)
        if not appended_ids:
            return tokenized
        self.job.info.check_ids(appended_ids)
        is_first = not tokenized.ids and not context
        appended_texts = self.job.tokenizer.vocabulary.texts(appended_ids, opens_text=is_first)
        return replace(
            tokenized,
            ids=[*tokenized.ids, *appended_ids],
            texts=[*tokenized.texts, *appended_texts],
            ends_in_space=False,
        )

    def tokenize_conversation(self, conversation: Conversation) -> TokenizedText:
        """Tokenise a conversation, so that each reply follows the prompt that the model would get.

        A template may rewrite earlier turns, as by dropping their reasoning. The next turn then
        starts a new `Segment`, which is scored with the rewritten history as its context.
        """
        job, tokenizer = self.job, self.job.tokenizer
        ids: list[int] = []
        segments, reply_ranges = [], []
        for turn in turns_of(tokenizer.chat, conversation, job.info.end_ids):
            job.cancel.check()
            history_length = turn.history_length
            if not turn.is_continuation:  # the first turn, or one whose history was rewritten
                job.count_against_rereading_limit(history_length)  # the history is read again
                segments.append(Segment(start=len(ids), context_ids=turn.ids[:history_length]))
            shift = len(ids) - history_length  # from an index in `turn.ids` to one in `ids`
            reply_ranges.append(range(turn.start + shift, turn.stop + shift))
            ids += turn.ids[history_length:]
        texts = tokenizer.vocabulary.texts(ids, spells_special=True)
        start_id = tokenizer.start_id if ids[0] == tokenizer.start_id else None
        no_context = EncodedContext(ids=[], start_id=start_id, content="")
        return TokenizedText(
            ids=ids, texts=texts, context=no_context, segments=segments, turns=reply_ranges
        )

    def split(
        self, text: str, leading_space: str, context: EncodedContext, is_continuation: bool
    ) -> TextTokens:
        """Split a text into tokens, and collect notes on anything that may surprise the user.

        `leading_space` is tokenised in front of the text, but left out of the tokens' texts.
        """
        tokenizer = self.job.tokenizer
        parse_special = context.parses_special_tokens
        split = tokenizer.split(leading_space + text, parse_special, is_continuation)
        notes = [*split.notes, *notes_on_invisible(text, is_continuation, self.is_open)]
        is_plain_by_default = self.options.special_tokens is None and not parse_special
        if is_plain_by_default:
            special_token = tokenizer.chat.first_special(text)
            if special_token:
                notes.append(f"The text's {special_token} is read as plain text.")
        texts = _drop_first_characters(split.texts, len(leading_space))
        return TextTokens(split.ids, texts, tuple(notes))

    def _encode_context(self, context: CheckedContext, text: str | list[int]) -> EncodedContext:
        """Encode what the model reads before `text`, without tokenising the text itself."""
        string = text if isinstance(text, str) else None
        return encode_context(self.job.tokenizer, context, string, self.options)

    def _tokenize_after(
        self, text: str | list[int], context: EncodedContext, has_context: bool
    ) -> TokenizedText:
        """Tokenise a text, or check its token ids, after a context that is already encoded.

        `has_context` is False if the user gave none. `context` then holds at most the start token.
        """
        tokenizer = self.job.tokenizer
        if isinstance(text, str):
            if has_context:
                before = f"{context.content}{context.joiner}"
                tokenizer.check_not_half_a_word(before, text, advice="leave out `joiner`")
            ids, texts, notes = self.split(text, context.leading_space, context, has_context)
        else:
            self.job.info.check_ids(text)
            ids, texts, notes = text, tokenizer.vocabulary.texts(text), ()
        context_ids = context.ids
        if context.parses_special_tokens and not has_context and ids[0] == tokenizer.start_id:
            # The text brings its own start token, so it gets no second one.
            context_ids = []
            context = context._replace(start_id=ids[0])
        segments = [Segment(start=0, context_ids=context_ids)]
        return TokenizedText(ids=ids, texts=texts, context=context, segments=segments, notes=notes)

    def _tokenize_unfinished(self, text: str | list[int], context: CheckedContext) -> TokenizedText:
        """Tokenise a text as it would be if a word followed it."""
        ends_in_space = False
        if isinstance(text, str):
            ends_in_space = text.endswith(" ")
            text = text.removesuffix(" ")  # a last space belongs to the next word's token
            ends_in_other_whitespace = text[-1:].isspace() and not ends_in_space
            if ends_in_other_whitespace:
                # GPT-2 has one token for two line breaks, but never before a word. So tokenise
                # with a dummy word at the end, and then drop that word's token.
                encoded_context = self._encode_context(context, text)
                probe = self._tokenize_after(f"{text}a", encoded_context, has_context=bool(context))
                if probe.texts[-1] == "a":
                    return replace(probe, ids=probe.ids[:-1], texts=probe.texts[:-1])
        if text:
            return replace(self.tokenize(text, context), ends_in_space=ends_in_space)
        return self._tokenize_empty(self._encode_context(context, text), ends_in_space)

    def _tokenize_empty(self, context: EncodedContext, ends_in_space: bool) -> TokenizedText:
        """Return the result for an empty open text, which has a context but no tokens.

        The whitespace between a context and its text, `context.leading_space`, is usually tokenised
        with the text's first word. There is no word here, so it is added to the context's ids. If
        it ends in a space, that one space is kept for the next token.
        """
        context_ids = list(context.ids)
        whitespace = context.leading_space.removesuffix(" ")
        if whitespace:
            context_ids += self.job.tokenizer.ids_of(
                whitespace, parse_special=False, is_continuation=True
            )
        return TokenizedText(
            ids=[],
            texts=[],
            context=context,
            segments=[Segment(start=0, context_ids=context_ids)],
            ends_in_space=ends_in_space or context.leading_space.endswith(" "),
        )


def _drop_first_characters(texts: Sequence[str], count: int) -> list[str]:
    """Remove the first `count` characters from these tokens' texts, taken together."""
    shortened = []
    for text in texts:
        shortened.append(text[count:])
        count = max(count - len(text), 0)
    return shortened
