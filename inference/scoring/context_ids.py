"""Encoding what the model reads before a text: the start token, the context and the joiner.

The joiner is the text between the context and the scored text, usually one space or nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from inference.errors import InputError
from inference.records import Message
from inference.scoring.scorable import CheckedContext
from inference.settings import ScoreOptions
from inference.text import reasoning
from inference.text.answer_position import answer_prompt
from inference.text.chat_format import ChatFormat
from inference.text.joining import context_and_joiner
from inference.text.tokenizer import Tokenizer
from inference.text.validation import check_text


class EncodedContext(NamedTuple):
    """The ids that the model reads before a text, and how they were made."""

    ids: list[int]
    start_id: int | None  # the start token, if that is the first of the ids
    content: CheckedContext  # without a last space that has moved to the text
    joiner: str = ""
    parses_special_tokens: bool = False  # whether the likes of <|im_start|> are read as such

    @property
    def leading_space(self) -> str:
        """The joiner's trailing whitespace, which is tokenised with the text's first word."""
        return self.joiner[len(self.joiner.rstrip()) :]


def encode_context(
    tokenizer: Tokenizer, context: CheckedContext, text: str | None, options: ScoreOptions
) -> EncodedContext:
    """Join a context to a text, and encode all that comes before the text's first token.

    A `text` of None stands for token ids, which are never joined to anything.
    """
    check_text(options.joiner or "", "joiner")
    wants_start_token = options.start_token is not False  # None means yes
    start_id = tokenizer.start_id if wants_start_token else None
    if not isinstance(context, str):  # a chat, whose template decides on the start token
        ids, joiner = _encode_chat(tokenizer.chat, context, text, options.joiner)
        if ids[0] != start_id:
            start_id = None
        return EncodedContext(ids, start_id, context, joiner, bool(options.special_tokens))

    if wants_start_token and start_id is None:
        raise InputError("This model's tokenizer has no start token; use `start_token=False`.")
    return _encode_plain(tokenizer, context, text, options, start_id)


def _encode_plain(
    tokenizer: Tokenizer,
    context: str,
    text: str | None,
    options: ScoreOptions,
    start_id: int | None,
) -> EncodedContext:
    """Encode a context of plain text and its joiner, after the start token if there is one."""
    special_tokens = options.special_tokens
    if special_tokens is None:
        # By default, parse special tokens only in what looks like a chat template's output.
        special_tokens = tokenizer.chat.is_templated(context or text or "")
    # After a special token such as <|im_end|>, the text follows with no default joiner.
    ends_in_special_token = special_tokens and context.endswith(
        tuple(tokenizer.vocabulary.special.values())
    )
    needs_joiner = options.joiner is not None or not ends_in_special_token
    joiner = ""
    if text is not None and needs_joiner:
        context, joiner = context_and_joiner(context, text, options.joiner)
    encode = tokenizer.encode_parsing_special if special_tokens else tokenizer.encode
    # The joiner's trailing whitespace is left for the text's first token.
    ids = encode(context + joiner.rstrip())
    context_spells_start_token = special_tokens and ids[:1] == [start_id]
    if start_id is not None and not context_spells_start_token:
        ids = [start_id, *ids]
    return EncodedContext(ids, start_id, context, joiner, special_tokens)


def _encode_chat(
    chat: ChatFormat, messages: Sequence[Message], text: str | None, joiner: str | None
) -> tuple[list[int], str]:
    """Return the ids of the prompt that the text replies to, and the joiner after that prompt."""
    if text is None:  # token ids follow the bare prompt, so that a reply scores as it was generated
        return chat.encode(messages), ""
    reply_start = ""
    # A last message from the assistant is the start of the reply, which the text continues.
    if messages[-1]["role"] == "assistant":
        reply_start = messages[-1]["content"]
        messages = list(messages[:-1])
    chat.check_tools(messages)
    prompt = _prompt_for(chat, messages, reply_start + text) + chat.escaped(reply_start)
    # The text needs joining only if the reply has begun already, the prompt ends in a space that
    # belongs to the text's first token, or a joiner is given.
    if reply_start or prompt.endswith(" ") or joiner:
        prompt, joiner = context_and_joiner(prompt, text, joiner)
    joiner = joiner or ""
    # The joiner's trailing whitespace is left for the text's first token.
    ids = chat.ids_of(prompt + chat.escaped(joiner.rstrip()))
    return ids, joiner


def _prompt_for(chat: ChatFormat, messages: Sequence[Message], reply: str) -> str:
    """Render the chat prompt that this reply is scored after.

    For a reply without <think> tags, the prompt goes past any reasoning block, to where the answer
    starts. For a reply with them, the prompt stops where the reply's own reasoning takes over.
    """
    if not reasoning.has_tags(reply):
        return answer_prompt(chat, messages)
    if chat.has_own_reasoning_markers:  # such as gpt-oss, with its channels
        raise InputError(
            "This model does not write its reasoning between <think> and </think>; give the reply "
            "as the last message of a conversation."
        )
    prompt = chat.style.reopened_if_closed(chat.text(messages, wants_reply=True))
    reply_has_opening_tag = reply.lstrip().startswith(reasoning.OPEN_TAG)
    if chat.style.ends_in_open_reasoning(prompt) and reply_has_opening_tag:
        prompt = prompt.rpartition(reasoning.OPEN_TAG)[0]  # so that the tag is not read twice
    return prompt
