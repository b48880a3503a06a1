"""Reading conversations from fine-tuning data: lists of turns, or prompts with replies."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files.cell_values import folded, is_blank
from inference.files.spec import Chat
from inference.limits import NO_LIMITS
from inference.records import Message
from inference.text.common_prefix import common_prefix_length
from inference.text.messages import Conversation

# The usual role of each speaker that data sets name otherwise.
ROLES = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing", "model", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "function", "function_response", "ipython"], "tool"),
}
# The keys of a question and of its answer, in an object that holds both.
ANSWER_KEY_BY_QUESTION_KEY = {
    "input": "output",
    "human": "assistant",
    "user": "assistant",
    "question": "answer",
}
SPEAKER_LABEL = re.compile(r"\n\n(Human|Assistant): ?")
JSON_OPENING = re.compile(r'\s*(\[\s*(\{\s*"|\[\s*"|\])|\{\s*"(role|from)")')


def is_json(cell: str) -> bool:
    """Tell whether a cell starts as a conversation in JSON does."""
    return bool(JSON_OPENING.match(cell))


def turns_in(cell: object) -> list[object] | None:
    """Return the chat turns that a cell holds, as objects or as JSON text, or else None."""
    cell = _parsed(cell)
    turns = [cell] if isinstance(cell, dict) else cell
    if not isinstance(turns, list) or not turns:
        return None
    first = turns[0]
    names_a_speaker = isinstance(first, dict) and ("role" in first or "from" in first)
    return turns if names_a_speaker else None


def transcript_turns(cell: object) -> list[Message]:
    """Return the turns of a text written as "Human: …" and "Assistant: …", as in HH-RLHF."""
    if not isinstance(cell, str):
        return []
    before_first_label, *parts = SPEAKER_LABEL.split(f"\n\n{cell.lstrip()}")
    if before_first_label:  # it does not start with a speaker
        return []
    speakers, texts = parts[::2], parts[1::2]
    return [{"from": speaker, "value": text} for speaker, text in zip(speakers, texts, strict=True)]


def exchange_turns(cell: object) -> list[Message]:
    """Return the turns of a list whose objects each hold a question and its answer."""
    if not isinstance(cell, list):
        return []
    turns = []
    for exchange in cell:
        if not isinstance(exchange, dict):
            return []
        question_key = next((key for key in ANSWER_KEY_BY_QUESTION_KEY if key in exchange), None)
        if not question_key:
            return []
        answer_key = ANSWER_KEY_BY_QUESTION_KEY[question_key]
        if answer_key not in exchange:
            return []
        for key, role in (("system", "system"), (question_key, "user"), (answer_key, "assistant")):
            if exchange.get(key):
                turns.append({"role": role, "content": exchange[key]})
    return turns


def is_whole_conversation(turns: list[object]) -> bool:
    """Tell whether turns are a whole conversation, and not a reply to an earlier one."""
    return _message(turns[0])["role"] != "assistant"


def last_turn_text(cell: object) -> str:
    """Return a reply's text, or that of a conversation's last turn."""
    turns = turns_in(cell)
    return str(_message(turns[-1])["content"] if turns else cell).strip()


def conversation_in(
    cells: Mapping[str, object], column: str, chat: Chat, other_side: str | None
) -> Conversation:
    """Build a row's conversation, whose reply is in `column`.

    For a preference pair, `other_side` is the column of the other reply. The prompt's turns, and
    the opening turns that both replies share, get weight 0 and are not scored.
    """
    has_prompt = bool(chat.prompts)
    prompt = _prompt_in(cells, chat.prompts)
    reply = _reply_in(cells, column, has_prompt)
    unscored_count = len(prompt)
    if other_side:
        unscored_count += _count_shared_turns(reply, _reply_in(cells, other_side, has_prompt))
    messages = prompt + reply
    messages[:unscored_count] = [{**message, "weight": 0} for message in messages[:unscored_count]]
    system = cells.get(chat.system) if chat.system else None
    if not is_blank(system) and messages[0].get("role") != "system":
        messages.insert(0, {"role": "system", "content": system})
    tools = _tools_in(cells, chat.tools)
    are_plain_texts = not any(turns_in(cells.get(name)) for name in (column, *chat.prompts))
    conversation = Conversation.of(messages, tools)
    is_one_question_and_answer = are_plain_texts and len(reply) == 1
    return replace(conversation, is_exchange=is_one_question_and_answer)


def _count_shared_turns(side: list[Message], other_side: list[Message]) -> int:
    """Count the opening turns that a pair's two conversations share, which are not scored.

    If the two are equal, the last turn is not counted, so that something is left to score.
    """
    shared = common_prefix_length(side, other_side)
    if shared == len(side) == len(other_side):
        return shared - 1
    if shared in (len(side), len(other_side)):
        raise InputError("One of its conversations is the beginning of the other.")
    return shared


def _prompt_in(cells: Mapping[str, object], columns: Sequence[str]) -> list[Message]:
    """Return a row's prompt as messages. Plain-text cells become the lines of a last user turn."""
    messages: list[Message] = []
    lines: list[str] = []
    for name in columns:
        cell = cells.get(name)
        if turns := turns_in(cell):
            messages += map(_message, turns)
            continue
        history = _parsed(cell)
        if _is_history(history):
            for question, answer in history:
                messages.append({"role": "user", "content": question})
                messages.append({"role": "assistant", "content": answer})
        elif not isinstance(cell, str | None):
            raise InputError(f"Its {name!r} is not text, but {cell!r:.40}.")
        elif not is_blank(cell):
            lines.append(str(cell))
    if lines:
        messages.append({"role": "user", "content": "\n".join(lines)})
    if columns and not messages:
        raise InputError(f"Its {columns[0]!r} is empty.")
    return messages


def _is_history(cell: object) -> bool:
    """Tell whether a cell lists earlier exchanges, as [["Hi", "Hello"], ["Why?", "Because."]]."""
    if not isinstance(cell, list):
        return False
    return all(isinstance(exchange, list) and len(exchange) == 2 for exchange in cell)


def _reply_in(cells: Mapping[str, object], column: str, has_prompt: bool) -> list[Message]:
    """Return the messages in a row's scored column. Plain text is allowed only after a prompt."""
    cell = cells.get(column)
    turns: Sequence[object] | None = turns_in(cell)
    if not turns and not has_prompt:  # the cell may hold a whole conversation in another form
        turns = transcript_turns(cell) or exchange_turns(cell)
    if turns:
        return [_message(turn) for turn in turns]
    if is_blank(cell) or cell == []:
        raise InputError(f"Its {column!r} is empty.")
    is_text_or_integer = type(cell) in (str, int)  # `isinstance` would let a bool through
    if not has_prompt or not is_text_or_integer:
        expected = "text" if has_prompt else "a list of messages"
        raise InputError(f"Its {column!r} is not {expected}, but {cell!r:.40}.")
    return [{"role": "assistant", "content": str(cell)}]


def _tools_in(cells: Mapping[str, object], column: str | None) -> list[dict[str, Any]]:
    tools = _parsed(cells.get(column)) if column else None
    if not tools:
        return []
    if not isinstance(tools, list):
        raise InputError("Its tools are not a list of functions.")
    return _without_nulls(tools)


def _message(turn: object) -> Message:
    """Convert a turn in OpenAI's or ShareGPT's form to a message, with roles renamed by `ROLES`."""
    fields = _without_nulls(turn) if isinstance(turn, dict) else {}
    speaker = folded(str(fields.get("role", fields.get("from"))))
    content: Any = fields.get("content", fields.get("value"))
    message = {**fields, "role": ROLES.get(speaker, speaker), "content": content}
    function_call = message.pop("function_call", None)  # OpenAI's earlier form
    if speaker == "function_call":  # ShareGPT's form: the content is the call, as JSON
        with suppress(TypeError, ValueError, RecursionError):
            parsed = json.loads(content)
            calls = parsed if isinstance(parsed, list) else [parsed]
            return {**message, "content": "", "tool_calls": calls}
    if isinstance(function_call, dict):
        return {**message, "tool_calls": [function_call]}
    return {**message, "tool_calls": _parsed(fields.get("tool_calls"))}


def _parsed(cell: object) -> Any:
    """Parse a cell that starts like a conversation in JSON.

    Any other cell, and JSON that is invalid or too deeply nested, is returned as it is.
    """
    if isinstance(cell, str) and is_json(cell):
        with suppress(ValueError, RecursionError):
            value = json.loads(cell)
            # Even `NO_LIMITS` caps the nesting, at `DEEPEST_JSON`.
            return cell if NO_LIMITS.is_too_deep(value) else value
    return cell


def _without_nulls(value: object) -> Any:
    """Drop null fields at any depth, as Parquet gives every object the keys of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    return value
