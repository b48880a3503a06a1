"""Keeping a reply to a JSON schema, with llguidance."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer

from inference.errors import InputError
from inference.text.chat_format import ChatFormat
from inference.text.json_schemas import advice_for, with_plain_alternatives
from inference.text.tokenizer import Tokenizer

# Given a choice of whitespace, a small model may write it for ever.
ONE_LINE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

_converted: WeakKeyDictionary[Tokenizer, LLTokenizer] = WeakKeyDictionary()


class Form(NamedTuple):
    """JSON that follows a schema, between two texts in which special tokens are meant as such."""

    schema: dict[str, Any]
    before: str = ""
    after: str = ""


class Guide:
    """Follows one reply, which must take one of the `forms` and then end.

    Reasoning may come first, and is free.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        size: int,
        end_ids: frozenset[int],
        forms: Sequence[Form],
        prompt: str,
    ) -> None:
        if not end_ids or not hasattr(tokenizer.pretrained, "backend_tokenizer"):
            raise InputError("This model's tokenizer cannot keep a reply to a schema; send none.")
        if tokenizer not in _converted:  # it takes a second
            width = len(tokenizer.vocabulary.labels)
            _converted[tokenizer] = from_tokenizer(tokenizer.pretrained, width, sorted(end_ids))
        self._size, self._followed, known = size, 0, _converted[tokenizer]
        added = tokenizer.pretrained.get_added_vocab().items()
        self._special = {text: index for text, index in added if known.is_special_token(index)}
        self._matcher = LLMatcher(known, self._grammar(forms, tokenizer.chat, prompt), log_level=0)
        self([])

    def __call__(self, reply: Sequence[int]) -> np.ndarray:
        """Tell for each token whether it may come next."""
        self._matcher.consume_tokens(list(reply[self._followed :]))
        self._followed = len(reply)
        allowed = self._matcher.compute_logit_bias()
        if self._matcher.is_error():
            advice = advice_for(self._matcher.get_error())
            raise InputError(f"The JSON schema cannot be followed: {advice}.")
        return np.frombuffer(allowed, np.uint8)[: self._size] > 0

    def _grammar(self, forms: Sequence[Form], chat: ChatFormat, prompt: str) -> str:
        choices, rules = [], []
        for n, (schema, before, after) in enumerate(forms):
            choices.append(f"{self._literal(before)} json_{n} {self._literal(after)}")
            plain = with_plain_alternatives(schema) | {"x-guidance": ONE_LINE}
            rules.append(f"json_{n}: %json {json.dumps(plain)}")
        style, opening = chat.style, ""
        if style.is_open(prompt):
            opening = "reasoning"
        elif chat.may_reason and not style.is_skipped(prompt):
            opening = f"({self._literal(style.opening.strip())} reasoning)?"
        if style.markers[-1] in self._special:
            thought = f"thought: /(?s:.*)/ {self._literal(style.closing.strip())}"
        else:
            thought = f"thought[lazy]: /(?s:.*)/ {json.dumps(style.closing.strip())}"
        rules += [r"reasoning: thought /\n{0,2}/", thought]
        return "\n".join([f"start: {opening} ({' | '.join(choices)})", *rules])

    def _literal(self, text: str) -> str:
        special = "|".join(map(re.escape, sorted(self._special, key=len, reverse=True)))
        parts = filter(None, re.split(f"({special or '(?!)'})", text))
        return " ".join(
            f"<[{self._special[part]}]>" if part in self._special else json.dumps(part)
            for part in parts
        )


def fits(schema: dict[str, Any], text: str) -> bool:
    """Tell whether a guide could have written this JSON, whitespace apart."""
    grammar = LLMatcher.grammar_from_json_schema(json.dumps(with_plain_alternatives(schema)))
    matcher = LLMatcher(LLTokenizer("byte"), grammar, log_level=0)
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()
