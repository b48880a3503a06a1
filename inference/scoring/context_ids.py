"""What the model reads before a text. `PreparedText` alone uses this."""

from collections.abc import Sequence
from typing import NamedTuple

from inference.errors import InputError
from inference.records import Message
from inference.scoring.scorable import Checked
from inference.settings import ScoreOptions
from inference.text import reasoning
from inference.text.answer_position import answer_prompt
from inference.text.chat_format import ChatFormat
from inference.text.joining import join
from inference.text.tokenizer import Tokenizer
from inference.text.validation import check_text


class Preceding(NamedTuple):
    ids: list[int]
    start_id: int | None  # the start token, if that is the first of the ids
    context: Checked  # without a last space that has moved to the text
    joiner: str = ""
    is_marked: bool = False  # whether special tokens are meant as such

    @property
    def lead(self) -> str:
        """The joiner's last whitespace goes with the text's first word, as any word's does."""
        return self.joiner[len(self.joiner.rstrip()) :]


def preceding(
    tokenizer: Tokenizer, context: Checked, text: str | None, options: ScoreOptions
) -> Preceding:
    """A `text` of None stands for token ids, which are never joined to anything."""
    check_text(options.joiner or "", "joiner")
    start_id = tokenizer.start_id if options.start_token is not False else None
    if not isinstance(context, str):
        ids, joiner = _chat_prompt(tokenizer.chat, context, text, options.joiner)
        start_id = start_id if ids[0] == start_id else None
        return Preceding(ids, start_id, context, joiner, bool(options.special_tokens))
    if options.start_token is not False and start_id is None:
        raise InputError("This model's tokenizer has no start token; use `start_token=False`.")
    is_marked = options.special_tokens
    if is_marked is None:
        is_marked = tokenizer.chat.is_templated(context or text or "")
    joiner = ""
    ends_in_marker = is_marked and context.endswith(tuple(tokenizer.vocabulary.special.values()))
    if text is not None and not (ends_in_marker and options.joiner is None):
        context, joiner = join(context, text, options.joiner)
    ids = (tokenizer.encode_marked if is_marked else tokenizer.encode)(context + joiner.rstrip())
    if start_id is not None and not (is_marked and ids[:1] == [start_id]):
        ids = [start_id, *ids]
    return Preceding(ids, start_id, context, joiner, is_marked)


def _chat_prompt(
    chat: ChatFormat, messages: Sequence[Message], text: str | None, joiner: str | None
) -> tuple[list[int], str]:
    """Token ids follow just the chat's prompt, so that a reply scores as it was generated."""
    if text is None:
        return chat.encode(messages), ""
    *earlier, last = messages
    begun = last["content"] if last["role"] == "assistant" else ""
    asked = earlier if last["role"] == "assistant" else messages
    chat.check_tools(asked)
    if not reasoning.is_in(begun + text):
        prompt = answer_prompt(chat, asked)
    elif chat.has_own_reasoning:
        raise InputError(
            "This model does not write its reasoning between <think> and </think>; give the reply "
            "as the last message of a conversation."
        )
    else:
        prompt = chat.text(asked, wants_reply=True)
        if chat.style.is_skipped(prompt):
            prompt, _ = chat.style.reopened(prompt)
        if chat.style.is_open(prompt) and (begun + text).lstrip().startswith(reasoning.OPENING):
            prompt = prompt.rpartition(reasoning.OPENING)[0]
    prompt += chat.escaped(begun)
    if begun or prompt.endswith(" ") or joiner:
        prompt, joiner = join(prompt, text, joiner)
    return chat.ids_of(prompt + chat.escaped((joiner or "").rstrip())), joiner or ""
