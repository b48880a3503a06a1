"""Harmony is the chat format of gpt-oss. A reply is several messages, each in a named channel.

We show its reasoning and its calls of tools in the tags that other models write.
"""

import re

from inference.text.reasoning import CLOSE_TAG, HARMONY, OPEN_TAG
from inference.text.tool_calls import TAGGED
from inference.text.vocabulary import Detokenizer, Vocabulary

CHANNEL, START, MESSAGE, END = HARMONY.markers
RECIPIENT = re.compile(r"to=functions\.([\w.-]+)")


class HarmonyDetokenizer(Detokenizer):
    """A detokenizer that gives a message's header no text, and puts tags around its body."""

    def __init__(self, vocabulary: Vocabulary, is_in_header: bool) -> None:
        super().__init__(vocabulary, opens_text=False)
        self._header = "" if is_in_header else None  # it is None within a message's body
        self._ending = ""  # what will close the current message

    def add(self, token_id: int, last: bool = False) -> str:
        """Return the text that this token adds. A header's tokens are collected, and not shown."""
        marker = self._vocabulary.special.get(token_id)
        is_in_body = self._header is None and marker not in (START, CHANNEL)
        if is_in_body:
            return self.flush() if marker == END else super().add(token_id, last)
        header = self._header or ""
        if marker == MESSAGE:  # the header is complete, and the body follows
            self._header = None
            return self._open_message(header)
        # This token begins or continues a header, so a message that is still open is closed.
        self._header = header + self._vocabulary.labels[token_id]
        return self.flush()

    def _open_message(self, header: str) -> str:
        """Return the text that opens a message with this header, and note what will close it."""
        if recipient := RECIPIENT.search(header):  # a call of a tool
            self._ending = TAGGED.after
            return TAGGED.before + recipient[1] + TAGGED.between
        if "analysis" in header:  # reasoning
            self._ending = f"{CLOSE_TAG}\n\n"
            return OPEN_TAG
        self._ending = ""
        return ""

    def flush(self) -> str:
        """Return any held-back text, and then the closing tag of the current message."""
        text = super().flush() + self._ending
        self._ending = ""
        return text
