"""Chats as plain lines, for a model that has no chat template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inference.records import Message


@dataclass(frozen=True)
class Speakers:
    """The labels of a chat written as plain lines."""

    user: str
    assistant: str
    stop: tuple[str, ...]  # where the model would invent the next turn

    def render(self, messages: Sequence[Message], wants_reply: bool) -> str:
        labels = {"user": f"{self.user} ", "assistant": f"{self.assistant} ", "tool": "Tool: "}
        lines = [labels.get(each["role"], "") + each["content"].strip() for each in messages]
        return "\n".join([*lines, self.assistant if wants_reply else ""])


SPEAKERS = {
    "plain": Speakers("User:", "Assistant:", ("\nUser:", "\nAssistant:")),
    "human-bot": Speakers("<human>:", "<bot>:", ("\n<human>:", "<human>:", "\n<bot>:")),
}
MAKESHIFT = replace(SPEAKERS["plain"])  # for a model with no format, where none was asked for
