"""Text to token ids, and where each token lies in the text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

import tokenizers
from tokenizers import processors
from tokenizers.models import Unigram, WordPiece

from inference.errors import InputError
from inference.settings import TEMPLATE_DATE
from inference.text.chat_format import ChatFormat
from inference.text.common_prefix import common_prefix_length
from inference.text.plain_chat import Speakers
from inference.text.vocabulary import Vocabulary

END_OF_TEXT = "<|endoftext|>"
ANCHOR = "\ue000"  # of private use, so that no token holds it together with anything else


@dataclass(frozen=True)
class Tokenized:
    """`texts` holds one slice for each id, and joins to the whole text."""

    ids: list[int]
    texts: list[str]
    notes: tuple[str, ...] = ()


class Tokenizer:
    """Wraps a transformers tokenizer, without ever changing it: threads may share this."""

    def __init__(
        self,
        pretrained: Any,
        vocabulary_size: int,
        config_bos: Any = None,
        speakers: Speakers | None = None,
        template_date: date = TEMPLATE_DATE,
    ) -> None:
        """`config_bos` is the start token that the model's own configuration names."""
        self.pretrained = pretrained
        self.vocabulary = Vocabulary(pretrained, vocabulary_size)
        is_fast = hasattr(pretrained, "backend_tokenizer")
        self._literal = _literal_copy(pretrained) if is_fast else None
        bare, marked = self.encode_marked("a"), pretrained("a")["input_ids"]
        self.own_start_id: int | None = marked[0] if marked[:1] != bare[:1] else None
        self.own_end_ids: list[int] = marked[len(bare) + (0 if self.own_start_id is None else 1) :]
        # WordPiece never sees spaces, and an uncased model never sees capitals.
        self.is_word_piece = isinstance(getattr(self._literal, "model", None), WordPiece)
        candidates = (
            self.own_start_id,
            self.vocabulary.ids.get(END_OF_TEXT),
            pretrained.bos_token_id,
            # A configuration's default may be any number, which is then an ordinary token.
            config_bos
            if type(config_bos) is int and config_bos in self.vocabulary.special
            else None,
            pretrained.eos_token_id,
        )
        known = (index for index in candidates if index is not None and index < vocabulary_size)
        self.start_id: int | None = next(known, None)
        self.chat = ChatFormat(self, speakers, template_date)

    def encode(self, text: str) -> list[int]:
        """Tokenise text as text, even where it spells a special token."""
        if self._literal is not None:
            return self._literal.encode(text, add_special_tokens=False).ids
        return self.pretrained.encode(text, add_special_tokens=False, split_special_tokens=True)

    def encode_marked(self, text: str) -> list[int]:
        """Tokenise text in which special tokens are meant as such."""
        return self.pretrained.encode(text, add_special_tokens=False, verbose=False)

    def with_own_start(self, ids: list[int]) -> list[int]:
        """Add the start token that the tokenizer would add, unless it is there already."""
        if self.own_start_id is None or ids[:1] == [self.own_start_id]:
            return ids
        return [self.own_start_id, *ids]

    def word_numbers(self, text: str) -> Sequence[int | None]:
        """Give each token the number of its word, as the tokenizer itself cuts words."""
        if self._literal is None:
            raise InputError("This model's tokenizer knows no words; use `masking='original'`.")
        return self._literal.encode(text, add_special_tokens=False).word_ids

    def split(self, text: str, is_marked: bool = False, goes_on: bool = False) -> Tokenized:
        """With `is_marked`, special tokens in the text are meant as such.

        A text that `goes_on` from another does not get the space that SentencePiece puts first.
        """
        ids, spans = self._placed(text, is_marked, goes_on)
        if not ids:
            raise InputError("The tokenizer finds no token in this text; add some words to it.")
        spelled = self.vocabulary.texts(
            ids, is_marked, opens_text=self.is_word_piece or not goes_on
        )
        kept = "".join(spelled)
        if kept == text:
            return Tokenized(ids, spelled)
        cuts = _cuts(text, spans or _search_spans(text, spelled))
        texts = [text[start:end] for start, end in pairwise(cuts)]
        if self.is_word_piece:
            pairs = zip(texts, spelled, strict=True)
            kept = "".join(_as_typed(own, seen) for own, seen in pairs)
        return Tokenized(ids, texts, _change_notes(text, kept))

    def ids_of(self, text: str, is_marked: bool, goes_on: bool) -> list[int]:
        """Give just the ids that `split` would."""
        return self._placed(text, is_marked, goes_on)[0]

    def _placed(self, text: str, is_marked: bool, goes_on: bool) -> tuple[list[int], Any]:
        if not (goes_on and self.adds_space):
            return self._ids_and_spans(text, is_marked)
        ids, spans = self._ids_and_spans(ANCHOR + text, is_marked)
        count = common_prefix_length(self.encode(ANCHOR), ids)
        return ids[count:], spans and [(start - 1, end - 1) for start, end in spans[count:]]

    def _ids_and_spans(self, text: str, is_marked: bool) -> tuple[list[int], Any]:
        if is_marked:
            asked = {"add_special_tokens": False, "return_offsets_mapping": bool(self._literal)}
            found = self.pretrained(text, verbose=False, **asked)
            return found["input_ids"], found.get("offset_mapping")
        if self._literal is None:
            return self.encode(text), None
        encoding = self._literal.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    @cached_property
    def adds_space(self) -> bool:
        """Whether it puts a space before a text, as SentencePiece does."""
        return not self.is_word_piece and self.vocabulary.bytes[self.encode("a")[0]][:1] == b" "


def _as_typed(own: str, seen: str) -> str:
    """Give what the model saw of a token, with the text's own spaces and capitals."""
    letters, seen = own.strip(), seen.strip()
    return own if letters.lower() == seen.lower() else own.replace(letters, seen, 1)


def _literal_copy(pretrained: Any) -> tokenizers.Tokenizer:
    """A copy that knows no special tokens, never truncates, and keeps whitespace in its offsets."""
    original = pretrained.backend_tokenizer
    saved = original.to_str()
    copy = tokenizers.Tokenizer.from_str(
        _hide_special_pieces(saved) if isinstance(original.model, Unigram) else saved
    )
    copy.post_processor, copy.encode_special_tokens = processors.Sequence([]), True
    copy.no_truncation()
    copy.no_padding()
    return copy


def _hide_special_pieces(saved: str) -> str:
    """Unigram would find a special token among its ordinary pieces."""
    description = json.loads(saved)
    pieces = description["model"]["vocab"]
    for added in description["added_tokens"]:
        if added["special"] and added["id"] < len(pieces):
            pieces[added["id"]][0] = added["content"] = f"\ufdd0{added['content']}"
    return json.dumps(description)


def _cuts(text: str, spans: Sequence[tuple[int, int]]) -> list[int]:
    """Turn spans that overlap or leave gaps into cuts that divide the text exactly."""
    cuts = [0]
    for (_, previous_end), (start, _) in pairwise(spans):
        while start > previous_end and text[start - 1].isspace():
            start -= 1
        cuts.append(max(start, cuts[-1]))
    return [*cuts, len(text)]


def _search_spans(text: str, spelled: list[str]) -> list[tuple[int, int]]:
    """For tokenizers that give no offsets: look for each token shortly after the one before."""
    spans = []
    end = 0
    for piece in (each.strip() for each in spelled):
        start = text.find(piece, end, end + len(piece) + 32)
        start, end = (end, end) if start < 0 else (start, start + len(piece))
        spans.append((start, end))
    return spans


def _change_notes(text: str, kept: str) -> tuple[str, ...]:
    if text in (kept, f" {kept}"):  # SentencePiece took the text's space for the one that it adds
        return ()
    pairs = enumerate(zip(text, kept, strict=False))
    position = next((n for n, (a, b) in pairs if a != b), min(len(kept), len(text) - 1))
    return (
        f"This model's tokenizer changes or drops part of the text, first at position {position} "
        f"(U+{ord(text[position]):04X}); the numbers are for the text as the model received it.",
    )
