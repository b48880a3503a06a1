"""From a conversation to the ids of a prompt."""

import datetime
import inspect
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from inference.errors import InputError
from inference.records import Message
from inference.text import harmony, reasoning
from inference.text.chat_template import (
    DATE_FUNCTION_NAME,
    PLACEHOLDER,
    Template,
    placeholder_messages,
)
from inference.text.messages import continues_last_message
from inference.text.plain_chat import FALLBACK_SPEAKERS, Speakers
from inference.text.special_tokens import ESCAPE, SpecialTokens
from inference.text.tool_calls import IN_PYTHON, TAGGED, CallFormat
from inference.text.validation import check_text
from inference.text.vocabulary import Detokenizer, Vocabulary

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

VARIABLES_SETTING = "chat_template_kwargs"
NO_TOOLS = "This model's chat format has no tools; leave them out, or choose another model."


class Encoder(Protocol):
    """What a chat needs of the `Tokenizer` that it belongs to."""

    pretrained: "PreTrainedTokenizerBase"
    vocabulary: Vocabulary

    def encode(self, text: str) -> list[int]: ...
    def encode_parsing_special(self, text: str) -> list[int]:
        """Tokenise text, and parse the special tokens that it spells. No start token is added."""

    def ids_of(self, text: str, parse_special: bool, is_continuation: bool) -> list[int]: ...
    def with_added_start(self, ids: list[int]) -> list[int]:
        """Prepend the start token, if this tokenizer adds one and `ids` lacks it."""


@dataclass(frozen=True, eq=False, repr=False)
class ChatFormat:
    """How one model's chats are written: by its chat template, or else as plain lines.

    `speakers` has the labels of the plain lines, such as "User:". It is None with a template.
    """

    tokenizer: Encoder
    speakers: Speakers | None
    template: Template
    template_source: str  # it is empty if there are `speakers`
    template_words: frozenset[str]  # the names of its variables are among them
    special_tokens: SpecialTokens
    style: reasoning.Style
    date: str | None  # the date that the template is given, if it asks for one
    variables: Mapping[str, Any] = field(default_factory=dict)  # escaped, for the template

    @classmethod
    def for_tokenizer(
        cls, tokenizer: Encoder, speakers: Speakers | None, day: datetime.date
    ) -> "ChatFormat":
        """Build a tokenizer's chat format. Its template is told that today is this `day`.

        `speakers` has the labels for a chat in plain lines, and is None if the template is used.
        """
        uses_template = speakers is None
        source = str(tokenizer.pretrained.chat_template) if uses_template else ""
        words = frozenset(re.findall(r"\w+", source))
        return cls(
            tokenizer=tokenizer,
            speakers=speakers,
            template=Template(tokenizer.pretrained, day),
            template_source=source,
            template_words=words,
            special_tokens=SpecialTokens(tokenizer.vocabulary),
            style=reasoning.style_of(tokenizer.vocabulary) if uses_template else reasoning.TAGS,
            date=day.isoformat() if DATE_FUNCTION_NAME in words else None,
        )

    @property
    def stop(self) -> tuple[str, ...]:
        """The stop strings that end a reply. A chat template needs none."""
        return self.speakers.stop if self.speakers else ()

    @property
    def is_fallback(self) -> bool:
        """Whether plain lines stand in for a chat template that the model lacks."""
        return self.speakers is FALLBACK_SPEAKERS

    @property
    def may_reason(self) -> bool:
        """Whether the model has a token that closes its reasoning."""
        return self.style.closing_marker in self.tokenizer.vocabulary.ids

    @cached_property
    def has_own_reasoning_markers(self) -> bool:
        """Whether the format marks reasoning in some other way than with <think> tags."""
        if self.style is not reasoning.TAGS:
            return True
        # A template that reads a message's reasoning but has no </think> uses markers of its own.
        takes_reasoning = not self.template_words.isdisjoint(reasoning.KEYS)
        return takes_reasoning and reasoning.CLOSE_TAG not in self.template_source

    @cached_property
    def manual_call_format(self) -> CallFormat | None:
        """The format in which we must write earlier tool calls, if the template does not.

        SmolLM3's and LFM2's templates ask for calls, but leave it to us to write them.
        """
        if not self.template_source or self.template_mentions("tool_calls"):
            return None
        if "<|tool_call_start|>" in self.tokenizer.vocabulary.ids:  # LFM2
            return IN_PYTHON
        if TAGGED.marker in self.template_source:
            return TAGGED
        return None

    def template_mentions(self, name: str) -> bool:
        """Tell whether the chat template mentions this name."""
        return name in self.template_words

    def with_variables(self, variables: Mapping[str, Any]) -> "ChatFormat":
        """Return a copy that also passes these variables to the chat template."""
        if not isinstance(variables, Mapping):
            message = "The chat template's variables must be names with values."
            raise InputError(message, VARIABLES_SETTING)
        checked = {name: self._checked_variable(name, value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **checked})

    def _checked_variable(self, name: str, value: object) -> object:
        """Return a variable's value with special tokens escaped, or refuse its name or its type."""
        pretrained = self.tokenizer.pretrained
        parameters = inspect.signature(pretrained.apply_chat_template).parameters
        # transformers uses these names itself. `chat_template` would even replace the template.
        reserved = {"messages", DATE_FUNCTION_NAME, *parameters, *pretrained.special_tokens_map}
        if not self.template_mentions(name) or name in reserved:
            message = f"This model's chat template has no variable {name!r:.60}; leave it out."
            raise InputError(message, VARIABLES_SETTING)
        if not isinstance(value, str | int | float | None):
            raise InputError(f"{name} must be a text, a number, true or false.", VARIABLES_SETTING)
        return self.special_tokens.escape_all(value)

    def with_tools(self, tools: Sequence[Mapping[str, Any]]) -> "ChatFormat":
        """Return a format that also passes these descriptions of functions to the chat template."""
        if not tools:
            return self
        escaped_tools = self.special_tokens.escape_all(tools)
        return replace(self, variables={**self.variables, "tools": escaped_tools})

    def leaves_out_tools(self, messages: Sequence[Message]) -> bool:
        """Tell whether the prompt would lack the tools, or the calls in these messages."""
        has_tools = "tools" in self.variables
        template_reads_tools = self.template_mentions("tools")
        if has_tools and not template_reads_tools:
            return True
        has_calls = any("tool_calls" in message for message in messages)
        writes_calls = self.template_mentions("tool_calls") or self.manual_call_format
        return has_calls and not writes_calls

    def check_tools(self, messages: Sequence[Message]) -> None:
        if self.leaves_out_tools(messages):
            raise InputError(NO_TOOLS, "tools")

    def turn_end_ids(self, end_ids: frozenset[int]) -> frozenset[int]:
        """Return `end_ids`, and the special token that the template writes after a reply.

        A base model may not list that token among its end tokens.
        """
        match = self.special_tokens.pattern.match(self._between_turns())
        if match:
            return end_ids | {self.special_tokens.ids[match[0]]}
        return end_ids

    def _between_turns(self) -> str:
        """Return what the format writes between a reply and the user's next message."""
        messages = placeholder_messages("user", "assistant", "user")
        parts = self.text(messages, wants_reply=False).split(PLACEHOLDER)
        # `parts[-2]` lies between the last two placeholders: the reply and the user's message.
        return parts[-2].lstrip() if len(parts) > 1 else ""

    def first_special(self, text: str) -> str | None:
        """Return the first special token that the text spells, if there is one."""
        match = self.special_tokens.pattern.search(text)
        return match[0] if match else None

    def is_templated(self, text: str) -> bool:
        """Tell whether a text starts as the chat template starts a conversation or a turn."""
        return bool(self.special_tokens.pattern.match(text)) and text.startswith(self._openings)

    @cached_property
    def _openings(self) -> tuple[str, ...]:
        """The lines with which a templated text can start, each with and without BOS.

        They are the first lines of three headers: a system prompt's, a first user turn's and a
        later turn's. A line is kept only if it starts with a special token and is not just BOS.
        """
        if self.speakers:  # the chat is written as plain lines, with no template
            return ()
        special = self.special_tokens.pattern
        headers = []
        for messages in (placeholder_messages("user"), placeholder_messages("system", "user")):
            header, _, _ = self.text(messages, wants_reply=True).partition(PLACEHOLDER)
            headers.append(header)
        # Between two turns stand an end-of-turn token and the next header. Remove that token.
        later_turn_header = special.sub("", self._between_turns(), count=1).lstrip()
        headers.append(later_turn_header)

        bos = self.tokenizer.pretrained.bos_token or ""
        openings = set()
        for header in headers:
            first_line, newline, _ = header.partition("\n")
            line = (first_line + newline).rstrip(" ")
            openings |= {line, bos + line, line.removeprefix(bos)}
        return tuple(line for line in openings if line != bos and special.match(line))

    def detokenizer(self, opens_reply: bool, keep_first_space: bool = False) -> Detokenizer:
        """Return a detokenizer for one reply, which shows its reasoning in <think> tags.

        Set `opens_reply` if the tokens begin the reply, and do not continue one. A reply of gpt-oss
        then starts in a header, and SentencePiece's added space is dropped unless it is to be kept.
        """
        vocabulary = self.tokenizer.vocabulary
        if self.style is reasoning.HARMONY:
            return harmony.HarmonyDetokenizer(vocabulary, is_in_header=opens_reply)
        opens_text = opens_reply and not keep_first_space
        return reasoning.ReasoningDetokenizer(vocabulary, opens_text, self.style)

    def splitter(self, messages: Sequence[Message]) -> reasoning.Splitter:
        """Return a parser that splits the reply to these messages into reasoning and answer.

        A last message from the assistant is the start of the reply, and is fed to the parser here.
        """
        has_prefill = messages[-1]["role"] == "assistant"
        prompt = self.text(messages[:-1] if has_prefill else messages, wants_reply=True)
        splitter = reasoning.Splitter(is_open=self.style.ends_in_open_reasoning(prompt))
        if continues_last_message(messages):
            # Flush, so that none of the prefill comes out in the reply.
            splitter.add(messages[-1]["content"], flush=True)
        return splitter

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """Return the ids of the prompt for a reply to these messages.

        A last message from the assistant is the start of the reply, which the model continues.
        """
        if messages[-1]["role"] == "assistant":
            beginning = self.encode_beginning(messages[-1]["content"], opens_reply=True)
            return self.encode(messages[:-1]) + beginning
        self.check_tools(messages)
        return self.message_ids(messages, wants_reply=True)

    def text(self, messages: Sequence[Message], wants_reply: bool) -> str:
        """Write out these messages, and with `wants_reply` the header of a reply."""
        if self.speakers:  # the chat is written as plain lines, with no template
            return self.speakers.render(messages, wants_reply)
        prepared = [self._for_template(message) for message in messages]
        return self.template.write(prepared, wants_reply, self.variables)

    def message_ids(self, messages: Sequence[Message], wants_reply: bool) -> list[int]:
        """Return the ids of these messages, and with `wants_reply` those of a reply's header."""
        return self.ids_of(self.text(messages, wants_reply))

    def ids_of(self, prompt: str) -> list[int]:
        """Tokenise what this format has written. An escaped special token is ordinary text."""
        if self.speakers:  # the chat is plain lines, so no template has written a start token
            return self.tokenizer.with_added_start(self.tokenizer.encode(prompt))
        if ESCAPE not in prompt:
            return self.tokenizer.encode_parsing_special(prompt)
        ids: list[int] = []
        # Unescaped special tokens are the template's. The text between them is tokenised literally.
        for part in self.special_tokens.pattern.split(prompt):
            if part in self.special_tokens.ids:
                ids.append(self.special_tokens.ids[part])
            else:
                is_continuation = bool(ids) and not self._adds_space_after(ids[-1])
                text = part.replace(ESCAPE, "")
                ids += self.tokenizer.ids_of(
                    text, parse_special=False, is_continuation=is_continuation
                )
        return ids

    def _adds_space_after(self, special_id: int) -> bool:
        """Tell whether the tokenizer puts a space after this special token.

        Some SentencePiece tokenizers do so after every special token, and some never do.
        """
        vocabulary = self.tokenizer.vocabulary
        special_then_letter = vocabulary.special.get(special_id, "") + "a"
        letter_ids = self.tokenizer.encode_parsing_special(special_then_letter)[1:]
        return " " in vocabulary.spell_out(letter_ids)

    def encode_beginning(self, parts: str | Sequence[int | str], opens_reply: bool) -> list[int]:
        """Return the ids of a reply's first words, given as any mix of text and ids.

        `opens_reply` means that the parts come right after the prompt.
        """
        if isinstance(parts, str):
            parts = [parts]
        ids: list[int] = []
        for part in parts:
            if type(part) is int:
                ids.append(part)
                continue
            text = check_text(part, "reply's beginning")
            if not text:
                continue
            if opens_reply and not ids:
                ids += self._encode_first_text(text)
            else:
                ids += self.tokenizer.ids_of(text, parse_special=False, is_continuation=True)
        return ids

    def _encode_first_text(self, text: str) -> list[int]:
        """Tokenise the text that starts a reply, after what the format puts before an answer."""
        # The opening takes gpt-oss straight to its final channel, and is empty for other models.
        opening_ids = self.tokenizer.encode_parsing_special(self.style.answer_opening)
        if self.speakers:  # a chat in plain lines has one space after the assistant's label
            text = " " + text.lstrip(" ")
        return opening_ids + self.tokenizer.ids_of(text, parse_special=False, is_continuation=False)

    def fit(self, messages: Sequence[Message], max_tokens: int) -> tuple[list[int], int]:
        """Leave out the oldest turns until the prompt fits `max_tokens` or only the last is left.

        Return the prompt's ids, and how many messages were left out. System messages always stay.
        """

        def messages_from(start: int) -> list[Message]:
            return [
                message
                for index, message in enumerate(messages)
                if index >= start or message["role"] == "system"
            ]

        def fits_from(start: int) -> bool:
            return len(self.encode(messages_from(start))) <= max_tokens

        ids = self.encode(messages)
        if len(ids) <= max_tokens:
            return ids, 0
        turn_starts = [index for index, message in enumerate(messages) if message["role"] == "user"]
        if not turn_starts:
            return ids, 0
        # Search for the earliest turn from which the prompt fits, or else take the last turn.
        # `fits_from` is False up to some turn and True from there on, so bisection finds it.
        first_turn = bisect_left(turn_starts[:-1], True, key=fits_from)
        remaining = messages_from(turn_starts[first_turn])
        return self.encode(remaining), len(messages) - len(remaining)

    def _for_template(self, message: Message) -> Message:
        """Return a message escaped, with its reasoning and its calls as the template needs them."""
        content = message["content"]
        uses_think_tags = self.style is reasoning.TAGS
        if message["role"] == "assistant" and not uses_think_tags:
            # We show reasoning in <think> tags, which this model does not use, so drop those spans.
            content = reasoning.TAGGED_SPAN.sub("", content)
        prepared = self.special_tokens.escape_all({**message, "content": content})
        if not message.get("tool_calls"):
            return prepared
        if not content and reasoning.MAIN_KEY in prepared:  # it has only reasoning and calls
            # The model resumes this reasoning after the tool's answer, so it must stay in the
            # prompt. Templates differ in the key that they read, so it goes under every one.
            prepared |= dict.fromkeys(reasoning.KEYS, prepared[reasoning.MAIN_KEY])
        if call_format := self.manual_call_format:
            calls = [call_format.write(**call["function"]) for call in prepared["tool_calls"]]
            prepared["content"] = "\n".join([prepared["content"], *calls]).lstrip("\n")
        return prepared

    def escaped(self, content: str) -> str:
        """Return a text whose special tokens `ids_of` will read as ordinary text."""
        return self.special_tokens.escape(content)
