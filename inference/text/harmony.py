"""Harmony is the chat format of gpt-oss. A reply is several messages, each in a named channel.

We show its reasoning and its calls of tools in the tags that other models write.
"""

import re

from inference.text.reasoning import CLOSING, HARMONY, OPENING
from inference.text.tool_calls import TAGGED
from inference.text.vocabulary import Detokenizer, Vocabulary

CHANNEL, START, MESSAGE, END = HARMONY.markers
RECIPIENT = re.compile(r"to=functions\.([\w.-]+)")


class HarmonyDetokenizer(Detokenizer):
    """The tokens of a message's header get no text."""

    def __init__(self, vocabulary: Vocabulary, is_in_header: bool) -> None:
        super().__init__(vocabulary, opens_text=False)
        self._header = "" if is_in_header else None
        self._ending = ""

    def add(self, index: int, last: bool = False) -> str:
        marker = self._vocabulary.special.get(index)
        if self._header is None and marker not in (START, CHANNEL):
            return self.flush() if marker == END else super().add(index, last)
        if marker != MESSAGE:
            self._header = (self._header or "") + self._vocabulary.labels[index]
            return self.flush()
        header, self._header = self._header or "", None
        if recipient := RECIPIENT.search(header):
            self._ending = TAGGED.after
            return TAGGED.before + recipient[1] + TAGGED.between
        self._ending = f"{CLOSING}\n\n" if "analysis" in header else ""
        return OPENING if self._ending else ""

    def flush(self) -> str:
        ending, self._ending = self._ending, ""
        return super().flush() + ending
