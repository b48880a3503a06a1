"""The conversations in data sets for tuning: lists of turns, and prompts with their replies."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files.cells import TEXT_NAMES, Shape, folded, is_blank
from inference.files.table import Table
from inference.limits import NO_LIMITS
from inference.text.messages import Conversation
from inference.text.prefixes import shared_length

USUAL_NAMES = ("messages", "conversations", "conversation")
REPLY_NAMES = ("completion", "output", "response", "answer", "answers", "target")
QUESTION_NAMES = ("instruction", "question", "query")
PROMPT_NAMES = ("history", "instruction", "context", "prompt", "question", "query", "input")
# A question beside one of these only tests the reader.
STIMULUS_NAMES = {"sentence", "sent", "word", "region", "stimulus"}
OPTION_NAMES = {"choices", "options", "a"}  # an answer beside these is only a letter
SPEAKERS = {
    "human": "user",
    "developer": "system",
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing", "model", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "function", "function_response", "ipython"], "tool"),
}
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


def holds_turns(table: Table, column: str) -> bool:
    return any(turns_in(row.cells.get(column)) for row in table.sample)


def obvious_reply(table: Table) -> str | None:
    """Find the column of whole conversations, or of the replies to the rows' prompts."""
    names = {folded(name): name for name in table.columns}
    wordy = {key for key, name in names.items() if table.shape(name) >= Shape.WORD}
    parts = {part for name in wordy for part in re.split(r"[\W_]+", name)}
    if STIMULUS_NAMES & (parts if "question" in names else wordy):
        return None
    turns = [name for name in table.columns if holds_turns(table, name)]
    replies = [names[name] for name in REPLY_NAMES if name in names]
    replies = [name for name in replies if not _holds_letters(table, name)]
    is_answered = names.keys() & {"prompt", "input", *QUESTION_NAMES}
    found = [name for name in turns if folded(name) in USUAL_NAMES]
    found = found or (replies if is_answered and not OPTION_NAMES & names.keys() else []) or turns
    if len(found) > 1:
        raise table.refusal("has several columns of replies", "name one with `column`")
    for text in (names[name] for name in TEXT_NAMES & wordy) if found else ():
        if not _is_templated_copy(table, text, found[0]):
            how = f"`column={found[0]!r}`" + ("" if turns else " and a `context_column`")
            raise InputError(
                f"In {table.name}, either {text!r} or the reply in {found[0]!r} is to be scored; "
                f"say which with `column={text!r}`, or with {how}."
            )
    return found[0] if found else None


def _holds_letters(table: Table, column: str) -> bool:
    """The answers of a multiple-choice test mean nothing without its options."""
    cells = table.cells(column)
    return bool(cells) and set(cells) <= set("ABCDE")


def _is_templated_copy(table: Table, text: str, reply: str) -> bool:
    """Many data sets also hold each conversation as one text, which ends with its reply."""

    def ends_with_reply(cells: Mapping[str, Any]) -> bool:
        turns = turns_in(cells.get(reply))
        last = _message(turns[-1])["content"] if turns else cells.get(reply)
        said = str(last).strip()
        return said in str(cells.get(text))[-len(said) - 40 :]

    return 2 * sum(ends_with_reply(row.cells) for row in table.sample) > len(table.sample)


def prompts_for(table: Table, replies: Sequence[str]) -> list[str]:
    """List the columns that come before these replies. Whole conversations have none."""
    cells = filter(None, (turns_in(row.cells.get(replies[0])) for row in table.sample))
    if any(_message(turns[0])["role"] != "assistant" for turns in cells):
        return []
    names = {folded(name): name for name in table.columns if name not in replies}
    earlier = [names[n] for n in USUAL_NAMES if n in names and holds_turns(table, names[n])]
    if "prompt" in names:
        names = {key: name for key, name in names.items() if key not in QUESTION_NAMES}
    elif earlier:
        return earlier[:1]
    return [names[name] for name in PROMPT_NAMES if name in names]


def conversation_in(
    cells: Mapping[str, Any], column: str, prompts: Sequence[str], sides: Sequence[str]
) -> Conversation:
    """Turns in a prompt are not scored, and nor are those that both `sides` of a pair share."""
    if not prompts:
        cells = {**cells, **{side: transcribed(cells[side]) or cells[side] for side in sides}}
    earlier = _prompt_in(cells, prompts)
    own = _reply_in(cells, column, is_answer=bool(prompts))
    rivals = [turns_in(cells.get(side)) or [] for side in sides if side != column]
    shared = shared_length(turns_in(cells[column]) or [], rivals[0]) if rivals else 0
    given = len(earlier) + min(shared, len(own) - 1)
    messages = [{**m, "weight": 0} if n < given else m for n, m in enumerate(earlier + own)]
    others = {folded(name): cell for name, cell in cells.items()}
    system = others.get("system", others.get("system_prompt"))
    if not is_blank(system) and messages[0].get("role") != "system":
        messages.insert(0, {"role": "system", "content": system})
    tools = _parsed(others.get("tools")) or []
    if not isinstance(tools, list):
        raise InputError("Its tools are not a list of functions.")
    is_exchange = not any(turns_in(cells.get(name)) for name in (column, *prompts))
    return replace(Conversation.of(messages, _without_nulls(tools)), is_exchange=is_exchange)


def _prompt_in(cells: Mapping[str, Any], columns: Sequence[str]) -> list[dict[str, Any]]:
    """The cells of plain text make up one message, with a line for each."""
    messages, lines = list[dict[str, Any]](), list[str]()
    for name in columns:
        cell = _parsed(cells.get(name)) if folded(name) == "history" else cells.get(name)
        if turns := turns_in(cell):
            messages += map(_message, turns)
        elif isinstance(cell, list) and all(isinstance(p, list) and len(p) == 2 for p in cell):
            roles = ("user", "assistant")
            said = (zip(roles, pair, strict=True) for pair in cell)
            messages += [{"role": role, "content": text} for pair in said for role, text in pair]
        elif isinstance(cell, str | None):
            lines += [] if is_blank(cell) else [str(cell)]
        else:
            raise InputError(f"Its {name!r} is not text, but {cell!r:.40}.")
    if columns and not (messages or lines):
        raise InputError(f"Its {columns[0]!r} is empty.")
    return messages + ([{"role": "user", "content": "\n".join(lines)}] if lines else [])


def _reply_in(cells: Mapping[str, Any], column: str, is_answer: bool) -> list[dict[str, Any]]:
    cell = cells.get(column)
    if turns := turns_in(cell):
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
