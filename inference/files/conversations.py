"""The conversations in data sets for tuning: lists of turns, and prompts with their replies."""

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

SPEAKERS = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing", "model", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "function", "function_response", "ipython"], "tool"),
}
EXCHANGE_KEYS = (
    ("input", "output"),
    ("human", "assistant"),
    ("user", "assistant"),
    ("question", "answer"),
)
SPEAKER_LABEL = re.compile(r"\n\n(Human|Assistant): ?")
JSON_OPENING = re.compile(r'\s*(\[\s*(\{\s*"|\[\s*"|\])|\{\s*"(role|from)")')


def is_json(cell: str) -> bool:
    return bool(JSON_OPENING.match(cell))


def turns_in(cell: Any) -> list[Any] | None:
    """Give a cell's turns, if it holds any. A flat table keeps them as JSON."""
    cell = _parsed(cell)
    turns = [cell] if isinstance(cell, dict) else cell
    first = turns[0] if isinstance(turns, list) and turns else None
    return turns if isinstance(first, dict) and {"role", "from"} & first.keys() else None


def transcribed(cell: Any) -> list[dict[str, str]]:
    """Give the turns of a text that is written as "Human: …" and "Assistant: …", as in HH-RLHF."""
    before, *parts = SPEAKER_LABEL.split(f"\n\n{cell.lstrip()}") if isinstance(cell, str) else [""]
    turns = zip(parts[::2], parts[1::2], strict=True)
    return [] if before else [{"from": speaker, "value": text} for speaker, text in turns]


def exchanged(cell: Any) -> list[dict[str, Any]]:
    """Give the turns of a list whose objects each hold a question and its answer."""
    turns = []
    for each in cell if isinstance(cell, list) else ():
        keys = next(
            (pair for pair in EXCHANGE_KEYS if isinstance(each, dict) and pair[0] in each), None
        )
        if not keys or keys[1] not in each:
            return []
        roles = {"system": "system", keys[0]: "user", keys[1]: "assistant"}
        turns += [
            {"role": role, "content": each[key]} for key, role in roles.items() if each.get(key)
        ]
    return turns


def opens_a_chat(turns: list[Any]) -> bool:
    """Tell whether turns are a whole conversation, and not a reply to an earlier one."""
    return _message(turns[0])["role"] != "assistant"


def last_words(cell: Any) -> str:
    """Give a reply's text, or that of a conversation's last turn."""
    turns = turns_in(cell)
    return str(_message(turns[-1])["content"] if turns else cell).strip()


def conversation_in(
    cells: Mapping[str, Any], column: str, chat: Chat, rival: str | None
) -> Conversation:
    """Make a row's conversation, whose reply is in `column`.

    Turns in a prompt are not scored, and nor are those shared with a pair's `rival` side.
    """
    earlier = _prompt_in(cells, chat.prompts)
    own = _reply_in(cells, column, is_answer=bool(chat.prompts))
    shared = 0
    if rival:
        shared = _shared_turns(own, _reply_in(cells, rival, is_answer=bool(chat.prompts)))
    given = len(earlier) + shared
    messages = [{**m, "weight": 0} if n < given else m for n, m in enumerate(earlier + own)]
    system = cells.get(chat.system) if chat.system else None
    if not is_blank(system) and messages[0].get("role") != "system":
        messages.insert(0, {"role": "system", "content": system})
    tools = (_parsed(cells.get(chat.tools)) if chat.tools else None) or []
    if not isinstance(tools, list):
        raise InputError("Its tools are not a list of functions.")
    is_exchange = not any(turns_in(cells.get(name)) for name in (column, *chat.prompts))
    conversation = Conversation.of(messages, _without_nulls(tools))
    return replace(conversation, is_exchange=is_exchange and len(own) == 1)


def _shared_turns(own: list[Message], rival: list[Message]) -> int:
    """Count the turns that both sides of a pair begin with. Of equal sides, the last is scored."""
    shared = common_prefix_length(own, rival)
    if shared == len(own) == len(rival):
        return shared - 1
    if shared in (len(own), len(rival)):
        raise InputError("One of its conversations is the beginning of the other.")
    return shared


def _prompt_in(cells: Mapping[str, Any], columns: Sequence[str]) -> list[dict[str, Any]]:
    """The cells of plain text make up one message, with a line for each."""
    messages, lines = list[dict[str, Any]](), list[str]()
    for name in columns:
        cell = cells.get(name)
        if turns := turns_in(cell):
            messages += map(_message, turns)
        elif _is_history(history := _parsed(cell)):
            for asked, answered in history:
                messages.append({"role": "user", "content": asked})
                messages.append({"role": "assistant", "content": answered})
        elif isinstance(cell, str | None):
            lines += [] if is_blank(cell) else [str(cell)]
        else:
            raise InputError(f"Its {name!r} is not text, but {cell!r:.40}.")
    if columns and not (messages or lines):
        raise InputError(f"Its {columns[0]!r} is empty.")
    return messages + ([{"role": "user", "content": "\n".join(lines)}] if lines else [])


def _is_history(cell: Any) -> bool:
    """Tell whether a cell lists earlier exchanges, each as a question and its answer."""
    return isinstance(cell, list) and all(isinstance(p, list) and len(p) == 2 for p in cell)


def _reply_in(cells: Mapping[str, Any], column: str, is_answer: bool) -> list[dict[str, Any]]:
    cell = cells.get(column)
    if turns := turns_in(cell) or ([] if is_answer else transcribed(cell) or exchanged(cell)):
        return [*map(_message, turns)]
    if is_blank(cell) or cell == []:
        raise InputError(f"Its {column!r} is empty.")
    if not is_answer or type(cell) not in (str, int):
        wanted = "text" if is_answer else "a list of messages"
        raise InputError(f"Its {column!r} is not {wanted}, but {cell!r:.40}.")
    return [{"role": "assistant", "content": str(cell)}]


def _message(turn: Any) -> dict[str, Any]:
    turn = _without_nulls(turn) if isinstance(turn, dict) else {}
    speaker = folded(str(turn.get("role", turn.get("from"))))
    content = turn.get("content", turn.get("value"))
    calls = _parsed(turn.get("tool_calls"))
    if isinstance(older := turn.pop("function_call", None), dict):  # OpenAI's earlier form
        calls = [older]
    if speaker == "function_call":
        with suppress(TypeError, ValueError, RecursionError):
            called = json.loads(content)
            calls, content = called if isinstance(called, list) else [called], ""
    return {**turn, "role": SPEAKERS.get(speaker, speaker), "content": content, "tool_calls": calls}


def _parsed(cell: Any) -> Any:
    if isinstance(cell, str) and is_json(cell):
        with suppress(ValueError, RecursionError):
            return cell if NO_LIMITS.is_too_deep(value := json.loads(cell)) else value
    return cell


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object the keys of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
