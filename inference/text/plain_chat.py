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
        """Write a line for each message, and with `wants_reply` the assistant's label."""
        labels = {"user": f"{self.user} ", "assistant": f"{self.assistant} ", "tool": "Tool: "}
        lines = [
            labels.get(message["role"], "") + message["content"].strip() for message in messages
        ]
        return "\n".join([*lines, self.assistant if wants_reply else ""])


SPEAKERS = {
    "plain": Speakers("User:", "Assistant:", ("\nUser:", "\nAssistant:")),
    "human-bot": Speakers("<human>:", "<bot>:", ("\n<human>:", "<human>:", "\n<bot>:")),
}
# For a model with no format, where none was asked for. It is a copy, so that `is` tells them apart.
FALLBACK_SPEAKERS = replace(SPEAKERS["plain"])
