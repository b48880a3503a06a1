"""From a conversation to the ids of a prompt."""

import copy
import inspect
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any, Protocol

from inference.errors import InputError
from inference.records import Message
from inference.text import harmony, reasoning
from inference.text.chat_template import CLOCK, MARK, Template
from inference.text.plain_chat import MAKESHIFT, Speakers
from inference.text.tool_calls import IN_PYTHON, TAGGED, CallFormat
from inference.text.validation import check_text
from inference.text.vocabulary import Detokenizer, Vocabulary

VARIABLES = "chat_template_kwargs"
NO_TOOLS = "This model's chat format has no tools; leave them out, or choose another model."
# Noncharacters, put inside a message's spelling of a special token to tell it from the template's.
ESCAPE = "\ufdd0\ufdef\ufdd0"


class Encoder(Protocol):
    """What a chat needs of the `Tokenizer` that it belongs to."""

    pretrained: Any
    vocabulary: Vocabulary

    def encode(self, text: str) -> list[int]: ...
    def encode_marked(self, text: str) -> list[int]: ...
    def ids_of(self, text: str, is_marked: bool, goes_on: bool) -> list[int]: ...
    def with_own_start(self, ids: list[int]) -> list[int]: ...


class ChatFormat:
    """Writes prompts with `speakers`, or with the model's chat template if there are none."""

    def __init__(self, tokenizer: Encoder, speakers: Speakers | None, day: date) -> None:
        self._tokenizer = tokenizer
        self._speakers = speakers
        self.stop = speakers.stop if speakers else ()
        self.style = reasoning.TAGS if speakers else reasoning.style_of(tokenizer.vocabulary)
        template = "" if speakers else str(tokenizer.pretrained.chat_template)
        self._names = set(re.findall(r"\w+", template))  # those of its variables are among them
        self._template = Template(tokenizer.pretrained, day)
        self.date = day.isoformat() if CLOCK in self._names else None  # if the template asks
        # SmolLM3's and LFM2's templates ask for calls, but leave it to us to write them.
        self.calls_left_to_us: CallFormat | None = None
        if template and "tool_calls" not in self._names:
            is_lfm2 = "<|tool_call_start|>" in tokenizer.vocabulary.ids
            tagged = TAGGED if TAGGED.marker in template else None
            self.calls_left_to_us = IN_PYTHON if is_lfm2 else tagged
        self.has_own_reasoning = self.style is not reasoning.TAGS or (
            reasoning.CLOSING not in template and bool(self._names.intersection(reasoning.KEYS))
        )
        self.may_reason = self.style.markers[-1] in tokenizer.vocabulary.ids
        self.is_makeshift = speakers is MAKESHIFT
        self._variables: dict[str, Any] = {}
        self._special_ids = {text: i for i, text in tokenizer.vocabulary.special.items()}
        longest_first = sorted(self._special_ids, key=len, reverse=True)
        self._special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def has_variable(self, name: str) -> bool:
        return name in self._names

    def with_variables(self, variables: Mapping[str, Any]) -> "ChatFormat":
        """Give a copy that also passes these to the chat template."""
        if not isinstance(variables, Mapping):
            raise InputError("The chat template's variables must be names with values.", VARIABLES)
        changed = copy.copy(self)
        changed._variables = self._variables | {
            name: self._checked_variable(name, value) for name, value in variables.items()
        }
        return changed

    def _checked_variable(self, name: str, value: Any) -> Any:
        pretrained = self._tokenizer.pretrained
        # These would reach transformers itself, where one of them even replaces the template.
        reserved = {
            "messages",
            CLOCK,
            *inspect.signature(pretrained.apply_chat_template).parameters,
        }
        if name not in self._names - reserved - pretrained.special_tokens_map.keys():
            why = f"This model's chat template has no variable {name!r:.60}; leave it out."
            raise InputError(why, VARIABLES)
        if not isinstance(value, str | int | float | None):
            raise InputError(f"{name} must be a text, a number, true or false.", VARIABLES)
        return self._escape_all(value)

    def with_tools(self, tools: Sequence[Any]) -> "ChatFormat":
        """Give a copy that also passes these descriptions of functions to the chat template."""
        changed = copy.copy(self)
        changed._variables = self._variables | ({"tools": self._escape_all(tools)} if tools else {})
        return changed

    def leaves_out_tools(self, messages: Sequence[Message]) -> bool:
        has_calls = any("tool_calls" in message for message in messages)
        shows_calls = "tool_calls" in self._names or self.calls_left_to_us
        lacks_tools = "tools" in self._variables and "tools" not in self._names
        return lacks_tools or (has_calls and not shows_calls)

    def check_tools(self, messages: Sequence[Message]) -> None:
        if self.leaves_out_tools(messages):
            raise InputError(NO_TOOLS, "tools")

    def closers(self, end_ids: frozenset[int]) -> frozenset[int]:
        """Give the tokens that may end a turn. A base model does not declare its template's."""
        after = self._special.match(self._between_turns())
        return end_ids | ({self._special_ids[after[0]]} if after else set())

    def _between_turns(self) -> str:
        """Give what the format writes between a reply and the user's next message."""
        turns = [{"role": role, "content": MARK} for role in ("user", "assistant", "user")]
        return "".join(self.text(turns, False).split(MARK)[-2:-1]).lstrip()

    def first_special(self, text: str) -> str | None:
        match = self._special.search(text)
        return match[0] if match else None

    def is_templated(self, text: str) -> bool:
        """Tell whether a text starts as the chat template starts a conversation or a turn."""
        return bool(self._special.match(text)) and text.startswith(self._openings)

    @cached_property
    def _openings(self) -> tuple[str, ...]:
        """Give the first line of a system prompt and of a user's turn, with and without BOS."""
        if self._speakers:
            return ()
        system, user = ({"role": role, "content": MARK} for role in ("system", "user"))
        first = [self.text(turns, True).split(MARK)[0] for turns in ([user], [system, user])]
        later = self._special.sub("", self._between_turns(), count=1).lstrip()
        start = self._tokenizer.pretrained.bos_token or ""
        lines = {"".join(each.partition("\n")[:2]).rstrip(" ") for each in [*first, later]}
        lines |= {form for line in lines for form in (start + line, line.removeprefix(start))}
        return tuple(line for line in lines if line != start and self._special.match(line))

    def detokenizer(self, opens_text: bool) -> Detokenizer:
        vocabulary = self._tokenizer.vocabulary
        if self.style is reasoning.HARMONY:
            return harmony.HarmonyDetokenizer(vocabulary, opens_text)
        return reasoning.ReasoningDetokenizer(vocabulary, opens_text, self.style)

    def splitter(self, messages: Sequence[Message]) -> reasoning.Splitter:
        """Give what parts the reply to these messages. It has read the reply's first words."""
        is_begun = messages[-1]["role"] == "assistant"
        prompt = self.text(messages[:-1] if is_begun else messages, wants_reply=True)
        splitter = reasoning.Splitter(self.style.is_open(prompt))
        if is_begun and (begun := messages[-1]["content"]):
            splitter.add(begun, is_last=True)
        return splitter

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """The prompt for a reply. A last message from the assistant is its first words."""
        if messages[-1]["role"] == "assistant":
            begun = self.encode_beginning(messages[-1]["content"], opens_reply=True)
            return self.encode(messages[:-1]) + begun
        self.check_tools(messages)
        return self.written(messages, wants_reply=True)

    def text(self, messages: Sequence[Message], wants_reply: bool) -> str:
        if self._speakers:
            return self._speakers.render(messages, wants_reply)
        read = [self._as_read(message) for message in messages]
        return self._template.write(read, wants_reply, self._variables)

    def written(self, messages: Sequence[Message], wants_reply: bool) -> list[int]:
        """Give the ids of these messages, and with `wants_reply` those of a reply's header."""
        return self.ids_of(self.text(messages, wants_reply))

    def ids_of(self, prompt: str) -> list[int]:
        """Tokenise what this format has written."""
        if self._speakers:
            return self._tokenizer.with_own_start(self._tokenizer.encode(prompt))
        if ESCAPE not in prompt:
            return self._tokenizer.encode_marked(prompt)
        ids: list[int] = []
        for part in self._special.split(prompt):
            if part in self._special_ids:
                ids.append(self._special_ids[part])
            else:
                goes_on = bool(ids) and not self._spaces_after_special(ids[-1])
                ids += self._tokenizer.ids_of(part.replace(ESCAPE, ""), False, goes_on)
        return ids

    def _spaces_after_special(self, index: int) -> bool:
        """Some SentencePiece tokenizers put their space after every special token, and some not."""
        vocabulary = self._tokenizer.vocabulary
        ids = self._tokenizer.encode_marked(f"{vocabulary.special.get(index, '')}a")
        return " " in vocabulary.spell_out(ids[1:])

    def encode_beginning(self, parts: str | Sequence[int | str], opens_reply: bool) -> list[int]:
        """The ids of a reply's first words, given as any mix of text and ids."""
        ids: list[int] = []
        for part in [parts] if isinstance(parts, str) else parts:
            if type(part) is int:
                ids.append(part)
            elif text := check_text(part, "reply's beginning"):
                is_first = opens_reply and not ids
                if is_first:
                    ids += self._tokenizer.encode_marked(self.style.answer_opening)
                follows_label = is_first and self._speakers
                text = f" {text.lstrip(' ')}" if follows_label else text
                ids += self._tokenizer.ids_of(text, False, goes_on=not is_first)
        return ids

    def fit(self, messages: Sequence[Message], room: int) -> tuple[list[int], int]:
        """Leave out the oldest turns until the prompt has `room` tokens or only the last is left.

        Returns the prompt and how many messages it lacks. System messages always stay.
        """

        def since(start: int) -> list[Message]:
            return [m for i, m in enumerate(messages) if i >= start or m["role"] == "system"]

        ids = self.encode(messages)
        if len(ids) <= room:
            return ids, 0
        turns = [index for index, message in enumerate(messages) if message["role"] == "user"]
        fitting = bisect_left(turns[:-1], True, key=lambda i: len(self.encode(since(i))) <= room)
        kept = since(turns[fitting])
        return self.encode(kept), len(messages) - len(kept)

    def _as_read(self, message: Message) -> Message:
        content, calls = message["content"], message.get("tool_calls")
        if self.style is not reasoning.TAGS and message["role"] == "assistant":
            content = reasoning.SHOWN.sub("", content)  # the tags are ours, and not the model's
        read = self._escape_all({**message, "content": content})
        if (
            calls and not content and reasoning.KEYS[0] in read
        ):  # it goes on after the tool's answer
            read |= dict.fromkeys(reasoning.KEYS, read[reasoning.KEYS[0]])
        if calls and self.calls_left_to_us:
            written = [
                self.calls_left_to_us.write(**each["function"]) for each in read["tool_calls"]
            ]
            read["content"] = "\n".join([read["content"], *written]).lstrip("\n")
        return read

    def _escape_all(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._escape_all(key): self._escape_all(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._escape_all(each) for each in value]
        return self.escaped(check_text(value, "conversation")) if isinstance(value, str) else value

    def escaped(self, content: str) -> str:
        return self._special.sub(lambda match: ESCAPE.join(match[0]), content)
