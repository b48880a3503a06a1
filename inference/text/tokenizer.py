"""Text to token ids, and where each token lies in the text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import tokenizers
from tokenizers import processors
from tokenizers.models import Unigram, WordPiece

from inference.errors import InputError
from inference.settings import TEMPLATE_DATE
from inference.text.chat_format import ChatFormat
from inference.text.common_prefix import common_prefix_length
from inference.text.joining import space_between
from inference.text.plain_chat import Speakers
from inference.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

END_OF_TEXT = "<|endoftext|>"
ANCHOR = "\ue000"  # of private use, so that no token holds it together with anything else
NONCHARACTER = "\ufdd0"  # Unicode reserves it, so ordinary text does not have it
MAX_SKIPPED_CHARACTERS = 32  # between two tokens, when their places are searched for

Spans = list[tuple[int, int]]  # where each token starts and ends in a text


@dataclass(frozen=True)
class Tokenized:
    """A tokenised text. `texts` holds one slice for each id, and joins to the whole text."""

    ids: list[int]
    texts: list[str]
    notes: tuple[str, ...] = ()


class Tokenizer:
    """A wrapper of a transformers tokenizer, which it never changes, so threads may share it."""

    def __init__(
        self,
        pretrained: "PreTrainedTokenizerBase",
        vocabulary_size: int,
        config_bos: object = None,
        speakers: Speakers | None = None,
        template_date: date = TEMPLATE_DATE,
    ) -> None:
        """Wrap a tokenizer. `config_bos` is the start token that the model's config names."""
        self.pretrained = pretrained
        self.vocabulary = Vocabulary(pretrained, vocabulary_size)
        is_fast = hasattr(pretrained, "backend_tokenizer")
        # A copy that reads "<|im_end|>" as plain text. Only a fast tokenizer can have one.
        self._plain_text_tokenizer = _plain_text_copy(pretrained) if is_fast else None
        self.added_start_id, self.added_end_ids = self._find_added_ids()
        subword_model = getattr(self._plain_text_tokenizer, "model", None)
        # WordPiece loses a text's spacing, and its case if uncased, so `split` must restore them.
        self.is_word_piece = isinstance(subword_model, WordPiece)
        self.start_id = self._choose_start_id(config_bos, vocabulary_size)
        self.chat = ChatFormat.for_tokenizer(self, speakers, template_date)

    def _find_added_ids(self) -> tuple[int | None, list[int]]:
        """Return any id that the tokenizer itself puts before a text, and those after it."""
        bare_ids = self.encode_parsing_special("a")
        wrapped_ids = self.pretrained("a")["input_ids"]
        starts_alike = wrapped_ids[:1] == bare_ids[:1]
        if starts_alike:
            return None, wrapped_ids[len(bare_ids) :]
        start_id, *after_start = wrapped_ids
        return start_id, after_start[len(bare_ids) :]

    def _choose_start_id(self, config_bos: object, vocabulary_size: int) -> int | None:
        """Choose the token that goes before a text, so that its first token can be scored.

        The best is the one that the tokenizer adds. Next comes <|endoftext|>, which separates the
        documents in training. An id that the model has no logit for is passed over.
        """
        candidates = [
            self.added_start_id,
            self.vocabulary.ids.get(END_OF_TEXT),
            self.pretrained.bos_token_id,
        ]
        # Trust the config's id only if it is a special token, since its default may be any number.
        if type(config_bos) is int and config_bos in self.vocabulary.special:
            candidates.append(config_bos)
        candidates.append(self.pretrained.eos_token_id)
        for index in candidates:
            if index is not None and index < vocabulary_size:
                return index
        return None

    def encode(self, text: str) -> list[int]:
        """Tokenise text as text, even where it spells a special token."""
        if self._plain_text_tokenizer is not None:
            return self._plain_text_tokenizer.encode(text, add_special_tokens=False).ids
        return self.pretrained.encode(text, add_special_tokens=False, split_special_tokens=True)

    def encode_parsing_special(self, text: str) -> list[int]:
        """Tokenise text, and parse the special tokens that it spells. No start token is added."""
        return self.pretrained.encode(text, add_special_tokens=False, verbose=False)

    def with_added_start(self, ids: list[int]) -> list[int]:
        """Add the start token that the tokenizer would add, unless it is there already."""
        if self.added_start_id is None or ids[:1] == [self.added_start_id]:
            return ids
        return [self.added_start_id, *ids]

    def word_numbers(self, text: str) -> Sequence[int | None]:
        """Return the number of each token's word, as the tokenizer itself splits words."""
        if self._plain_text_tokenizer is None:
            raise InputError("This model's tokenizer knows no words; use `masking='original'`.")
        return self._plain_text_tokenizer.encode(text, add_special_tokens=False).word_ids

    def split(
        self, text: str, parse_special: bool = False, is_continuation: bool = False
    ) -> Tokenized:
        """Tokenise a text, and find each token's slice of it.

        With `parse_special`, special tokens in the text are parsed as such. With `is_continuation`,
        the text follows other text, so it does not get the space that SentencePiece puts first.
        """
        ids, spans = self._ids_and_spans(text, parse_special, is_continuation)
        if not ids:
            raise InputError("The tokenizer finds no token in this text; add some words to it.")
        # WordPiece decodes a space before every word, so drop that space from a continuation too.
        drops_leading_space = self.is_word_piece or not is_continuation
        decoded_texts = self.vocabulary.texts(ids, parse_special, opens_text=drops_leading_space)
        decoded = "".join(decoded_texts)
        if decoded == text:
            return Tokenized(ids, decoded_texts)

        # The tokenizer changed the text, so each token's slice must be found in the original.
        boundaries = _boundaries(text, spans or _search_spans(text, decoded_texts))
        slices = [text[start:end] for start, end in pairwise(boundaries)]
        if self.is_word_piece:  # do not report its changes of whitespace and case to the user
            pairs = zip(slices, decoded_texts, strict=True)
            decoded = "".join(_restore_spacing_and_case(typed, seen) for typed, seen in pairs)
        return Tokenized(ids, slices, _change_notes(text, decoded))

    def check_not_half_a_word(self, before: str, text: str, advice: str) -> None:
        """Refuse a text that continues the last word of `before`, if the tokenizer is WordPiece.

        WordPiece would read such a text as a new word. `advice` ends the message.
        """
        if not self.is_word_piece:
            return
        last_character, first_character = before[-1:], text[:1]
        # Two letters or digits touch, in a script that would put a space between two words.
        both_are_alphanumeric = last_character.isalnum() and first_character.isalnum()
        if both_are_alphanumeric and space_between(last_character, first_character):
            raise InputError(f"This model's tokenizer cannot read half a word; {advice}.")

    def ids_of(self, text: str, parse_special: bool, is_continuation: bool) -> list[int]:
        """Return just the ids that `split` would."""
        ids, _ = self._ids_and_spans(text, parse_special, is_continuation)
        return ids

    def _ids_and_spans(
        self, text: str, parse_special: bool, is_continuation: bool
    ) -> tuple[list[int], Spans | None]:
        """Return the ids and their spans, with no space added in front of a continuation."""
        needs_anchor = is_continuation and self.adds_space
        if not needs_anchor:
            return self._encode_with_offsets(text, parse_special)
        # An anchor goes first to take the added space, and its tokens are then left out.
        ids, spans = self._encode_with_offsets(ANCHOR + text, parse_special)
        anchor_tokens = common_prefix_length(self.encode(ANCHOR), ids)
        if spans:
            shift = len(ANCHOR)
            spans = [(start - shift, end - shift) for start, end in spans[anchor_tokens:]]
        return ids[anchor_tokens:], spans

    def _encode_with_offsets(
        self, text: str, parse_special: bool
    ) -> tuple[list[int], Spans | None]:
        """Return the ids and their spans. A slow tokenizer gives no spans.

        Without `parse_special`, a special token that the text spells is read as plain text.
        """
        if parse_special:
            is_fast = self._plain_text_tokenizer is not None
            encoded = self.pretrained(
                text, verbose=False, add_special_tokens=False, return_offsets_mapping=is_fast
            )
            return encoded["input_ids"], encoded.get("offset_mapping")
        if self._plain_text_tokenizer is None:  # only a fast tokenizer has one
            return self.encode(text), None
        encoding = self._plain_text_tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    @cached_property
    def adds_space(self) -> bool:
        """Whether it puts a space before a text, as SentencePiece does."""
        if self.is_word_piece:
            return False
        first_id = self.encode("a")[0]
        return self.vocabulary.bytes[first_id].startswith(b" ")


def _restore_spacing_and_case(typed: str, seen: str) -> str:
    """Undo WordPiece's changes of whitespace and case in a token, so that they are not reported.

    `typed` is the user's text for the token, and `seen` is the model's. If they differ in more than
    case, only the whitespace is restored: " Café" that was seen as "cafe" gives " cafe".
    """
    typed_letters, seen_letters = typed.strip(), seen.strip()
    if typed_letters.lower() == seen_letters.lower():
        return typed
    return typed.replace(typed_letters, seen_letters, 1)


def _plain_text_copy(pretrained: "PreTrainedTokenizerBase") -> tokenizers.Tokenizer:
    """Return a copy of the fast tokenizer that takes every text literally.

    It knows no special tokens, never truncates, and keeps whitespace in its offsets.
    """
    original = pretrained.backend_tokenizer
    serialized = original.to_str()
    if isinstance(original.model, Unigram):
        serialized = _hide_special_pieces(serialized)
    copy = tokenizers.Tokenizer.from_str(serialized)
    copy.post_processor = processors.Sequence([])  # the original's may trim the offsets
    copy.encode_special_tokens = True  # which means: as ordinary text
    copy.no_truncation()
    copy.no_padding()
    return copy


def _hide_special_pieces(serialized: str) -> str:
    """Rename the special tokens in a tokenizer's JSON, so that no text spells them.

    A Unigram model would otherwise match them as ordinary pieces of its vocabulary.
    """
    description = json.loads(serialized)
    pieces = description["model"]["vocab"]  # a text and a score for each id
    for added in description["added_tokens"]:
        if added["special"] and added["id"] < len(pieces):
            hidden = NONCHARACTER + added["content"]
            _, score = pieces[added["id"]]
            pieces[added["id"]] = [hidden, score]
            added["content"] = hidden
    return json.dumps(description)


def _boundaries(text: str, spans: Spans) -> list[int]:
    """Turn spans that overlap or leave gaps into boundaries that divide the text exactly."""
    boundaries = [0]
    for (_, previous_end), (start, _) in pairwise(spans):
        while start > previous_end and text[start - 1].isspace():
            start -= 1  # a token takes the whitespace before it
        boundaries.append(max(start, boundaries[-1]))
    return [*boundaries, len(text)]


def _search_spans(text: str, token_texts: list[str]) -> Spans:
    """Find each token's span by searching the text, for a tokenizer that gives no offsets.

    A token is looked for only shortly after the end of the token before it.
    """
    spans = []
    end = 0
    for token_text in token_texts:
        piece = token_text.strip()
        start = text.find(piece, end, end + len(piece) + MAX_SKIPPED_CHARACTERS)
        if start < 0:
            start = end  # it is not there, so its span is empty
        else:
            end = start + len(piece)
        spans.append((start, end))
    return spans


def _change_notes(text: str, decoded: str) -> tuple[str, ...]:
    """Return a note on where the decoded tokens first differ from the text, if they do."""
    # SentencePiece may take the text's first space for the one that it adds.
    if text in (decoded, f" {decoded}"):
        return ()
    # If the tokens only add something at the end, point to the text's last character.
    position = min(common_prefix_length(text, decoded), len(text) - 1)
    return (
        f"This model's tokenizer changes or drops part of the text, first at position {position} "
        f"(U+{ord(text[position]):04X}); the numbers are for the text as the model received it.",
    )
