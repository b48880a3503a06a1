"""What each token id spells."""

import codecs
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np
from tokenizers.decoders import ByteLevel

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


class TokenKind(IntEnum):
    """How a token starts, which tells whether the word before it has ended."""

    OTHER = 0
    SPACE = 1
    OTHER_WHITESPACE = 2
    END_OF_TEXT = 3


def _byte_alphabet() -> dict[str, int]:
    """Map each character of a byte-level vocabulary to the byte that it stands for.

    Printable bytes are written as they are, and the rest from U+0100 on.
    """
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    unprintable = [byte for byte in range(256) if byte not in printable]
    alphabet = {chr(byte): byte for byte in printable}
    for index, byte in enumerate(unprintable):
        alphabet[chr(0x100 + index)] = byte
    return alphabet


BYTE_ALPHABET = _byte_alphabet()


def _from_byte_alphabet(piece: str) -> bytes | None:
    """Return a byte-level piece's bytes, or None if it has a character outside that alphabet."""
    try:
        return bytes(map(BYTE_ALPHABET.__getitem__, piece))
    except KeyError:
        return None


class Vocabulary:
    """A tokenizer's tokens, with the bytes and the label of each by its id."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", size: int) -> None:
        """Decode every token. `size` is the model's count of logits, which may be padded."""
        self._decode = tokenizer.convert_tokens_to_string
        self.ids: dict[str, int] = tokenizer.get_vocab()
        self._pieces = {index: piece for piece, index in self.ids.items()}
        backend = getattr(tokenizer, "backend_tokenizer", None)
        self._is_byte_level = isinstance(getattr(backend, "decoder", None), ByteLevel)
        self._kinds_by_end_ids: dict[frozenset[int], np.ndarray] = {}  # the cache of `kinds`

        special_ids = set(tokenizer.all_special_ids)
        for index, token in tokenizer.added_tokens_decoder.items():
            if token.special:
                special_ids.add(index)
        self.special = {
            index: self._pieces[index] for index in special_ids if index in self._pieces
        }

        # Decoders trim the ends of a text, so `_bytes_of` decodes each piece between two "a"s and
        # cuts them off. The second "a" takes two characters in WordPiece (" a"), and one elsewhere.
        self._trailing_a_length = len(self._decode(["a", "a"])) - len("a")
        token_count = max(size, max(self._pieces) + 1)
        self.bytes = [self._bytes_of(index) for index in range(token_count)]
        # A label shows a token on its own, with any partial character as escaped bytes.
        self.labels = [
            self.special.get(index) or data.decode(errors="backslashreplace")
            for index, data in enumerate(self.bytes)
        ]

    def _bytes_of(self, index: int) -> bytes:
        """Return a token's bytes in the middle of a text. A special or unused token has none."""
        piece = self._pieces.get(index)
        if piece is None or index in self.special:
            return b""
        if self._is_byte_level:
            data = _from_byte_alphabet(piece)  # far quicker than decoding it
            if data:
                return data
        # Decoders trim the ends of a text, so the piece goes between two letters.
        padded: str = self._decode(["a", piece, "a"])
        text = padded[len("a") : -self._trailing_a_length]  # WordPiece decodes the last "a" as " a"
        if "\ufffd" in text:  # it may be only part of a character
            if match := BYTE_PIECE.fullmatch(piece):  # SentencePiece's byte token, as <0xE4>
                return bytes.fromhex(match[1])
            return _from_byte_alphabet(piece) or text.encode()
        return text.encode()

    def is_compatible_with(self, other: "Vocabulary") -> bool:
        """Tell whether each id is the same token in both vocabularies, by its bytes or its label.

        Special tokens have no bytes, so any two of them match, even if their names differ. A token
        that is special in only one vocabulary matches by its label.
        """
        ours = zip(self.bytes, self.labels, strict=True)
        theirs = zip(other.bytes, other.labels, strict=True)
        # An id that one vocabulary lacks counts there as an unused token, which has no bytes.
        pairs = zip_longest(ours, theirs, fillvalue=(b"", ""))
        return all(
            our_bytes == their_bytes or our_label == their_label
            for (our_bytes, our_label), (their_bytes, their_label) in pairs
        )

    def opening_bytes(self, index: int) -> bytes:
        """Return a token's bytes at the start of a text, without SentencePiece's added space."""
        data = self.bytes[index]
        if not data.startswith(b" "):
            return data
        keeps_space = self._decode([self._pieces[index]]).startswith(" ")
        return data if keeps_space else data.removeprefix(b" ")

    def texts(
        self, ids: Sequence[int], spells_special: bool = False, opens_text: bool = True
    ) -> list[str]:
        """Decode ids into one text for each token, which together make up the whole text.

        A character that is split over tokens goes to the last of them. Special tokens get no text
        unless `spells_special` is set. With `opens_text`, SentencePiece's added space is dropped.
        """
        detokenizer = Detokenizer(self, opens_text)
        special = self.special if spells_special else {}
        return [
            detokenizer.add(token, last=count == len(ids)) + special.get(token, "")
            for count, token in enumerate(ids, 1)
        ]

    def spell_out(self, ids: Iterable[int]) -> str:
        """Return the text of these ids, with special tokens spelled out."""
        data = b"".join(self.special.get(index, "").encode() or self.bytes[index] for index in ids)
        return data.decode(errors="replace")

    def kinds(self, end_ids: frozenset[int]) -> np.ndarray:
        """Return each token's `TokenKind`, by id."""
        if end_ids not in self._kinds_by_end_ids:
            kinds = np.full(len(self.labels), TokenKind.OTHER, np.int8)
            kinds[[label[:1].isspace() for label in self.labels]] = TokenKind.OTHER_WHITESPACE
            kinds[[label[:1] == " " for label in self.labels]] = TokenKind.SPACE
            kinds[list(end_ids)] = TokenKind.END_OF_TEXT
            self._kinds_by_end_ids[end_ids] = kinds
        return self._kinds_by_end_ids[end_ids]


class Detokenizer:
    """A decoder of ids, one by one. A split character goes to the token that completes it."""

    def __init__(self, vocabulary: Vocabulary, opens_text: bool) -> None:
        self._vocabulary = vocabulary
        self._at_text_start = opens_text
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def add(self, token_id: int, last: bool = False) -> str:
        """Return the text that this token adds. With `last`, no bytes are held back."""
        data = self._vocabulary.bytes[token_id]
        if self._at_text_start and data:
            data = self._vocabulary.opening_bytes(token_id)  # without SentencePiece's added space
            self._at_text_start = False
        return self._decoder.decode(data, final=last)

    def flush(self) -> str:
        """Return U+FFFD for a character that the tokens left unfinished, if there is one."""
        return self._decoder.decode(b"", final=True)
