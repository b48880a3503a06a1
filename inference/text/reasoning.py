"""A reply's reasoning, which most models write between <think> and </think>."""

import re

from inference.records import Message

OPENING, CLOSING = "<think>", "</think>"
KEYS = ("reasoning_content", "reasoning", "thinking")  # templates and data sets use all three
INLINE = re.compile(rf"\s*+(?:{OPENING})?(.*?){CLOSING}\s*", re.DOTALL)


def split(message: Message) -> tuple[str, str]:
    """Give a reply's reasoning and its answer, whether they come apart or as one text."""
    content = message["content"]
    if match := INLINE.match(content):
        return match[1].strip(), content[match.end() :]
    return message.get(KEYS[0], "").strip(), content


def is_in(text: str) -> bool:
    return CLOSING in text or text.lstrip().startswith(OPENING)


def is_open(prompt: str) -> bool:
    """Tell whether a template has already begun the reasoning for the model."""
    return prompt.rstrip().endswith(OPENING)


def written_after(prompt: str, reasoning: str) -> str:
    """Give the prompt with this reasoning, up to where the answer begins."""
    opening = "" if is_open(prompt) else f"{OPENING}\n"
    return f"{prompt}{opening}{reasoning}\n{CLOSING}\n\n"
