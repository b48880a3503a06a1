"""A reply's reasoning. Each family marks it in its own way, and we show it in <think> tags."""

import re
from typing import NamedTuple

from inference.records import Message
from inference.text.stop_strings import settled_length
from inference.text.vocabulary import Detokenizer, Vocabulary

OPENING, CLOSING = "<think>", "</think>"
KEYS = ("reasoning_content", "reasoning", "thinking")  # templates and data sets use all three
INLINE = re.compile(rf"\s*+(?:{OPENING})?(.*?){CLOSING}\s*", re.DOTALL)
SHOWN = re.compile(rf"{OPENING}.*?({CLOSING}\s*|$)", re.DOTALL)


class Style(NamedTuple):
    """How a family of models writes its reasoning."""

    markers: tuple[str, ...]  # tokens. The first opens the reasoning, and the last closes it
    opening: str
    closing: str
    empty: str  # stands for no reasoning at all
    trigger: str | None = None  # a prompt with this in it expects reasoning
    answer_opening: str = ""

    def is_open(self, prompt: str) -> bool:
        """Tell whether a template has already begun the reasoning for the model."""
        return prompt.rstrip().endswith(self.opening.rstrip())

    def is_skipped(self, prompt: str) -> bool:
        """Tell whether a template has already ended it."""
        return bool(self.empty) and prompt.rstrip().endswith(self.markers[-1])

    def reopened(self, prompt: str) -> tuple[str, str]:
        """Take away the empty reasoning with which a template may end a prompt.

        Give the prompt with the reasoning begun, and what will close that.
        """
        if prompt.endswith(self.empty):
            return prompt.removesuffix(self.empty) + self.opening, self.closing
        before, closer, after = prompt.rpartition(self.markers[-1])
        if before.rstrip().endswith(self.markers[0]):
            return before, closer + after
        return before + self.markers[0], closer + after  # some templates write only the closer

    def written_after(self, prompt: str, reasoning: str) -> str:
        """Give the prompt with this reasoning, up to where the answer begins."""
        if self.is_skipped(prompt):
            opened, closing = self.reopened(prompt)
        else:
            opened, closing = (
                prompt if self.is_open(prompt) else prompt + self.opening,
                self.closing,
            )
        return f"{opened}{reasoning}{closing}{self.answer_opening}"


TAGS = Style((OPENING, CLOSING), f"{OPENING}\n", f"\n{CLOSING}\n\n", f"{OPENING}\n\n{CLOSING}\n\n")
GEMMA = Style(
    ("<|channel>", "<channel|>"),
    opening="<|channel>thought\n",
    closing="\n<channel|>",
    empty="<|channel>thought\n<channel|>",
    trigger="<|think|>",
)
MINISTRAL = Style(("[THINK]", "[/THINK]"), "[THINK]", "[/THINK]", "[THINK][/THINK]", "[THINK]")
HARMONY = Style(  # gpt-oss
    ("<|channel|>", "<|start|>", "<|message|>", "<|end|>"),
    opening="<|channel|>analysis<|message|>",
    closing="<|end|><|start|>assistant",
    empty="",
    answer_opening="<|channel|>final<|message|>",
)


def style_of(vocabulary: Vocabulary) -> Style:
    known = vocabulary.ids.keys()
    return next((each for each in (HARMONY, GEMMA, MINISTRAL) if known >= {*each.markers}), TAGS)


class ReasoningDetokenizer(Detokenizer):
    """Spells a style's two markers as our tags. The rest of its opening gets no text."""

    def __init__(self, vocabulary: Vocabulary, opens_text: bool, style: Style) -> None:
        super().__init__(vocabulary, opens_text)
        self._style, self._label = style, ""
        self._opening, self._closing = (vocabulary.ids.get(each) for each in style.markers)

    def add(self, index: int, last: bool = False) -> str:
        if index == self._opening:
            self._label = self._style.opening.removeprefix(self._style.markers[0])
            self._label, self._opens_text = self._label.lstrip(), False  # "thought", for Gemma
            return self.flush() + OPENING
        if index == self._closing:
            self._label = ""
            return self.flush() + CLOSING + ("" if self._style is TAGS else "\n\n")
        text = super().add(index, last)
        if self._label.startswith(text):
            self._label, text = self._label[len(text) :], ""
        else:
            self._label = ""
        return text


class Splitter:
    """Parts a reply's text into reasoning and answer, as it is written."""

    def __init__(self, is_open: bool) -> None:
        self.is_reasoning, self._has_reasoned = is_open, is_open
        self._is_answering = self._has_begun = False
        self._held = ""  # it may be part of a tag, or the whitespace beside one

    def add(self, text: str, is_last: bool = False) -> tuple[str, str]:
        """Give what is now known to be reasoning, and what to be answer."""
        self._held, reasoning = self._held + text, ""
        while not self._is_answering:
            rest = self._held.lstrip()
            if self.is_reasoning:
                reasoning += self._take_reasoning(is_last)
                if self.is_reasoning:
                    return reasoning, ""
            elif rest.startswith(OPENING):
                self._held, self.is_reasoning = rest.removeprefix(OPENING), True
                self._has_reasoned = True
            elif OPENING.startswith(rest) and not is_last:
                return reasoning, ""
            else:
                self._held, self._is_answering = rest if self._has_reasoned else self._held, True
        answer, self._held = self._held, ""
        return reasoning, answer

    def _take_reasoning(self, is_last: bool) -> str:
        text = self._held if self._has_begun else self._held.lstrip()
        before, closing, after = text.partition(CLOSING)
        known = (before if closing or is_last else text[: settled_length(text, [CLOSING])]).rstrip()
        self._held, self.is_reasoning = after if closing else text[len(known) :], not closing
        self._has_begun |= bool(known)
        return known


def split(message: Message) -> tuple[str, str]:
    """Give a reply's reasoning and its answer, whether they come apart or as one text."""
    content = message["content"]
    if match := INLINE.match(content):
        return match[1].strip(), content[match.end() :]
    return message.get(KEYS[0], "").strip(), content


def is_in(text: str) -> bool:
    return CLOSING in text or text.lstrip().startswith(OPENING)
