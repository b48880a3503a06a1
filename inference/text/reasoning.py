"""A reply's reasoning. Each family marks it in its own way, and we show it in <think> tags."""

import re
from typing import NamedTuple

from inference.records import Message
from inference.text.stop_strings import settled_length
from inference.text.vocabulary import Detokenizer, Vocabulary

OPEN_TAG, CLOSE_TAG = "<think>", "</think>"
MAIN_KEY = "reasoning_content"  # a checked message has its reasoning here
KEYS = (MAIN_KEY, "reasoning", "thinking")  # templates and data sets use all three
# The opening tag is optional, because some templates write it in the prompt.
LEADING_REASONING = re.compile(rf"\s*+(?:{OPEN_TAG})?(.*?){CLOSE_TAG}\s*", re.DOTALL)
# Reasoning in tags, anywhere in a text. If it is never closed, it runs to the end.
TAGGED_SPAN = re.compile(rf"{OPEN_TAG}.*?({CLOSE_TAG}\s*|$)", re.DOTALL)


class Style(NamedTuple):
    """How a family of models writes its reasoning."""

    markers: tuple[str, ...]  # tokens. The first opens the reasoning, and the last closes it
    opening: str  # all that stands before the reasoning
    closing: str  # all that stands after it
    empty_block: str  # a block with no reasoning in it, or "" if the style has none
    trigger: str | None = None  # a prompt with this in it expects reasoning
    answer_opening: str = ""  # all that stands before the answer

    @property
    def opening_marker(self) -> str:
        return self.markers[0]

    @property
    def closing_marker(self) -> str:
        return self.markers[-1]

    def ends_in_open_reasoning(self, prompt: str) -> bool:
        """Tell whether a template has already begun the reasoning for the model."""
        return prompt.rstrip().endswith(self.opening.rstrip())

    def ends_in_closed_reasoning(self, prompt: str) -> bool:
        """Tell whether a template has already ended the reasoning, so that the model skips it."""
        can_skip = bool(self.empty_block)  # gpt-oss has no way to skip its reasoning
        return can_skip and prompt.rstrip().endswith(self.closing_marker)

    def reopened_if_closed(self, prompt: str) -> str:
        """Return the prompt, with any empty reasoning block at its end left open instead."""
        if self.ends_in_closed_reasoning(prompt):
            prompt, _closing = self._reopened(prompt)
        return prompt

    def _reopened(self, prompt: str) -> tuple[str, str]:
        """Undo the empty reasoning block with which a template ends a prompt to skip reasoning.

        Return the prompt with the block left open, and the text that will close it.
        """
        if prompt.endswith(self.empty_block):
            return prompt.removesuffix(self.empty_block) + self.opening, self.closing
        # The block's spacing differs from `empty_block`, so cut the prompt at the closing marker.
        before, marker, after = prompt.rpartition(self.closing_marker)
        if not before.rstrip().endswith(self.opening_marker):  # some templates only close it
            before += self.opening_marker
        return before, marker + after

    def with_reasoning(self, prompt: str, reasoning: str) -> str:
        """Return the prompt with this reasoning, up to where the answer begins."""
        closing = self.closing
        if self.ends_in_closed_reasoning(prompt):  # the template wrote an empty block, so reopen it
            prompt, closing = self._reopened(prompt)
        elif not self.ends_in_open_reasoning(prompt):
            prompt += self.opening
        return f"{prompt}{reasoning}{closing}{self.answer_opening}"


TAGS = Style(
    (OPEN_TAG, CLOSE_TAG),
    opening=f"{OPEN_TAG}\n",
    closing=f"\n{CLOSE_TAG}\n\n",
    empty_block=f"{OPEN_TAG}\n\n{CLOSE_TAG}\n\n",
)
GEMMA = Style(
    ("<|channel>", "<channel|>"),
    opening="<|channel>thought\n",
    closing="\n<channel|>",
    empty_block="<|channel>thought\n<channel|>",
    trigger="<|think|>",
)
MINISTRAL = Style(
    ("[THINK]", "[/THINK]"),
    opening="[THINK]",
    closing="[/THINK]",
    empty_block="[THINK][/THINK]",
    trigger="[THINK]",
)
HARMONY = Style(  # gpt-oss
    ("<|channel|>", "<|start|>", "<|message|>", "<|end|>"),
    opening="<|channel|>analysis<|message|>",
    closing="<|end|><|start|>assistant",
    empty_block="",
    answer_opening="<|channel|>final<|message|>",
)


def style_of(vocabulary: Vocabulary) -> Style:
    """Return the style whose markers are all in the vocabulary, or else that of <think> tags."""
    for style in (HARMONY, GEMMA, MINISTRAL):
        if all(marker in vocabulary.ids for marker in style.markers):
            return style
    return TAGS


class ReasoningDetokenizer(Detokenizer):
    """A detokenizer that spells a style's two markers as <think> tags.

    A channel name after the opening marker, such as Gemma's "thought", gets no text.
    """

    def __init__(self, vocabulary: Vocabulary, opens_text: bool, style: Style) -> None:
        super().__init__(vocabulary, opens_text)
        self._style = style
        self._opening_id = vocabulary.ids.get(style.opening_marker)
        self._closing_id = vocabulary.ids.get(style.closing_marker)
        # What is still to come of a channel name after the opening marker, such as "thought".
        self._pending_channel_name = ""

    def add(self, token_id: int, last: bool = False) -> str:
        if token_id == self._opening_id:
            # A channel name may follow the marker, such as Gemma's "thought". It is hidden.
            after_marker = self._style.opening.removeprefix(self._style.opening_marker)
            self._pending_channel_name = after_marker.lstrip()
            self._at_text_start = False  # the text has begun, so the next token keeps its space
            return self.flush() + OPEN_TAG
        if token_id == self._closing_id:
            self._pending_channel_name = ""
            # A model that writes the tags itself also writes the blank line after them.
            blank_line = "" if self._style is TAGS else "\n\n"
            return self.flush() + CLOSE_TAG + blank_line
        text = super().add(token_id, last)
        if self._pending_channel_name.startswith(text):  # the token is part of the channel name
            self._pending_channel_name = self._pending_channel_name.removeprefix(text)
            return ""
        self._pending_channel_name = ""
        return text


class Splitter:
    """A parser that splits a reply's text into reasoning and answer, as it is written."""

    def __init__(self, is_open: bool) -> None:
        """Start a reply. With `is_open`, the prompt has already begun the reasoning."""
        self.is_reasoning = is_open
        self._has_reasoned = is_open
        self._has_reasoning_text = False
        self._is_answering = False
        self._pending = ""  # held back, as it may be part of a tag, or the whitespace beside one

    def add(self, text: str, flush: bool = False) -> tuple[str, str]:
        """Take more of the reply, and return the reasoning and the answer that are newly known.

        With `flush`, text that may be the start of a tag is not held back.
        """
        self._pending += text
        reasoning = ""
        while not self._is_answering:
            stripped = self._pending.lstrip()
            if self.is_reasoning:
                reasoning += self._take_reasoning(flush)
                if self.is_reasoning:  # the closing tag has not come yet
                    return reasoning, ""
            elif stripped.startswith(OPEN_TAG):
                self._pending = stripped.removeprefix(OPEN_TAG)
                self.is_reasoning = True
                self._has_reasoned = True
            elif OPEN_TAG.startswith(stripped) and not flush:  # it may yet become the tag
                return reasoning, ""
            else:
                self._is_answering = True
                if self._has_reasoned:  # drop the whitespace between the reasoning and the answer
                    self._pending = stripped
        answer = self._pending
        self._pending = ""
        return reasoning, answer

    def _take_reasoning(self, flush: bool) -> str:
        """Remove and return the pending text that is surely reasoning, up to any closing tag.

        Whitespace just inside the tags is not part of the reasoning, and is dropped.
        """
        text = self._pending if self._has_reasoning_text else self._pending.lstrip()
        before, closing_tag, after = text.partition(CLOSE_TAG)
        if closing_tag:
            reasoning = before.rstrip()
            self._pending = after
            self.is_reasoning = False
        else:
            # Leave pending what may begin the closing tag, and any whitespace before that.
            settled = text if flush else text[: settled_length(text, [CLOSE_TAG])]
            reasoning = settled.rstrip()
            self._pending = text[len(reasoning) :]
        if reasoning:
            self._has_reasoning_text = True
        return reasoning


def split(message: Message) -> tuple[str, str]:
    """Return a reply's reasoning and its answer.

    The reasoning is in <think> tags at the start of the content, or else in its own field.
    """
    content = message["content"]
    if match := LEADING_REASONING.match(content):
        return match[1].strip(), content[match.end() :]
    return message.get(MAIN_KEY, "").strip(), content


def has_tags(text: str) -> bool:
    """Tell whether a text has reasoning in <think> tags, which may be only begun or only closed."""
    return CLOSE_TAG in text or text.lstrip().startswith(OPEN_TAG)
