"""Constrained decoding with llguidance, which keeps a reply to a JSON schema."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer

from inference.errors import InputError
from inference.text.chat_format import ChatFormat
from inference.text.json_schemas import advice_for, with_plain_alternatives
from inference.text.special_tokens import pattern_for
from inference.text.tokenizer import Tokenizer

# Given a choice of whitespace, a small model may write it for ever.
ONE_LINE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}

_guidance_tokenizers: WeakKeyDictionary[Tokenizer, LLTokenizer] = WeakKeyDictionary()


class Form(NamedTuple):
    """A shape that a reply may take: JSON that follows a schema, between two fixed texts.

    Special tokens in those texts are parsed as such.
    """

    schema: dict[str, Any]
    before: str = ""
    after: str = ""


class Guide:
    """The token mask of one reply, which must take one of the `forms` and then end.

    Reasoning may come first, and is not constrained.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        vocab_size: int,
        end_ids: frozenset[int],
        forms: Sequence[Form],
        prompt: str,
    ) -> None:
        """Compile the grammar.

        If `prompt` ends in an open reasoning block, the reply must close it. If it ends in a closed
        block, the reply may not reason.
        """
        if not end_ids or not hasattr(tokenizer.pretrained, "backend_tokenizer"):
            raise InputError("This model's tokenizer cannot keep a reply to a schema; send none.")
        guidance_tokenizer = _guidance_tokenizer(tokenizer, end_ids)
        self._vocab_size = vocab_size
        self._consumed = 0  # how many of the reply's tokens the matcher has had
        self._special_ids = {
            text: index
            for text, index in tokenizer.pretrained.get_added_vocab().items()
            if guidance_tokenizer.is_special_token(index)
        }
        grammar = self._grammar(forms, tokenizer.chat, prompt)
        self._matcher = LLMatcher(guidance_tokenizer, grammar, log_level=0)
        # Compute the first token's mask now, to refuse a bad schema before any decoding.
        self(reply=[])

    def __call__(self, reply: Sequence[int]) -> np.ndarray:
        """Return a mask of the tokens that may come next, given all the reply's ids so far."""
        self._matcher.consume_tokens(list(reply[self._consumed :]))
        self._consumed = len(reply)
        allowed = self._matcher.compute_logit_bias()
        if self._matcher.is_error():
            advice = advice_for(self._matcher.get_error())
            raise InputError(f"The JSON schema cannot be followed: {advice}.")
        return np.frombuffer(allowed, np.uint8)[: self._vocab_size] > 0  # [vocab]

    def _grammar(self, forms: Sequence[Form], chat: ChatFormat, prompt: str) -> str:
        """Write the Lark grammar of a whole reply: any reasoning, and then one of the `forms`."""
        choices = []
        rules = []
        for number, form in enumerate(forms):
            choices.append(
                f"{self._literal(form.before)} json_{number} {self._literal(form.after)}"
            )
            schema = with_plain_alternatives(form.schema) | {"x-guidance": ONE_LINE}
            rules.append(f"json_{number}: %json {json.dumps(schema)}")
        start = f"start: {self._reasoning_start(chat, prompt)} ({' | '.join(choices)})"
        # `start` may use the rule `reasoning`. That is a `thought`, which is the reasoning's text
        # with its closing marker, and then up to two newlines before the answer.
        reasoning_rules = [r"reasoning: thought /\n{0,2}/", self._thought_rule(chat)]
        return "\n".join([start, *rules, *reasoning_rules])

    def _reasoning_start(self, chat: ChatFormat, prompt: str) -> str:
        """Write the part of the start rule that requires reasoning, or allows it."""
        if chat.style.ends_in_open_reasoning(prompt):  # so the model must close the reasoning
            return "reasoning"
        if chat.may_reason and not chat.style.ends_in_closed_reasoning(prompt):
            return f"({self._literal(chat.style.opening.strip())} reasoning)?"
        return ""

    def _thought_rule(self, chat: ChatFormat) -> str:
        """Write the Lark rule for the reasoning: any text, and then the marker that closes it."""
        closing = chat.style.closing.strip()
        # A regex never matches a special token. A plain-text marker needs `lazy` to end the match.
        if chat.style.closing_marker in self._special_ids:
            return f"thought: /(?s:.*)/ {self._literal(closing)}"
        return f"thought[lazy]: /(?s:.*)/ {json.dumps(closing)}"

    def _literal(self, text: str) -> str:
        """Write a fixed text in Lark, where a special token must be named by its id."""
        terms = []
        for part in pattern_for(self._special_ids).split(text):
            if not part:
                continue
            if part in self._special_ids:
                terms.append(f"<[{self._special_ids[part]}]>")
            else:
                terms.append(json.dumps(part))
        return " ".join(terms)


def _guidance_tokenizer(tokenizer: Tokenizer, end_ids: frozenset[int]) -> LLTokenizer:
    """Return llguidance's form of a tokenizer. It is cached, as converting takes a second."""
    if tokenizer not in _guidance_tokenizers:
        size = len(tokenizer.vocabulary.labels)
        _guidance_tokenizers[tokenizer] = from_tokenizer(
            tokenizer.pretrained, size, sorted(end_ids)
        )
    return _guidance_tokenizers[tokenizer]


def matches_schema(schema: dict[str, Any], text: str) -> bool:
    """Tell whether a JSON text fits the schema by llguidance's rules, with any whitespace."""
    grammar = LLMatcher.grammar_from_json_schema(json.dumps(with_plain_alternatives(schema)))
    matcher = LLMatcher(LLTokenizer("byte"), grammar, log_level=0)
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()
