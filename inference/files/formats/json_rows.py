"""JSON and JSON Lines as a table."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import folded
from inference.files.conversations import turns_in
from inference.files.formats.json_values import Values, not_json, open_json
from inference.files.input_file import File
from inference.files.layout import column_names
from inference.files.table import Row, Table
from inference.limits import Limits

FIRST_OBJECT, KEY = re.compile(r'\[?\s*\{\s*"'), re.compile(r'"(\w+)"\s*:')


def looks_like_rows(file: File, encoding: str) -> bool:
    """Tell whether a file of any name starts as JSON whose first object has a usual key."""
    opening = "".join(islice(file.lines(encoding, 1000), 20)).lstrip()
    usual = (
        *column_names.TEXT,
        *column_names.CONVERSATION,
        *column_names.PROMPT,
        *column_names.PREFERENCE,
    )
    is_usual = column_names.named(KEY.findall(opening), usual)
    return bool(FIRST_OBJECT.match(opening) and is_usual)


def read_json(
    file: File, encoding: str, key: str | None, wanted: Sequence[str], limits: Limits
) -> Table:
    values, lone = open_json(file, encoding)
    is_at_the_top = lone is not None and folded(key or "") in map(folded, lone)
    if key and not is_at_the_top:
        values = partial(_nested_rows, file.name, values, key)
    elif lone is not None and (key or file.suffix not in (".jsonl", ".ndjson")):
        values = partial(enumerate, _rows_inside(file.name, lone, key, wanted), 1)
    columns: dict[str, str] = {}  # keys that differ in case alone are one column
    total = 0
    for total, row in enumerate(_rows(values(), {}, limits), 1):
        limits.check("rows", total, f"{file.name} has")
        for name in row.cells:
            columns.setdefault(folded(name), name)
    limits.check("columns", len(columns), f"{file.name} has")
    numbered = dict(enumerate(columns.values(), 1))
    table = Table(file.name, numbered, total, lambda: _rows(values(), columns, limits))
    return table.read_as(None, sheet=key)


def _rows(values: Values, columns: dict[str, str], limits: Limits) -> Iterator[Row]:
    for number, value in values:
        if isinstance(value, ValueError):
            yield Row(number, {}, f"{not_json(value)}.")
        elif limits.is_too_deep(value):
            yield Row(number, {}, f"It is past the limit of {limits.deepest} levels of nesting.")
        elif isinstance(value, str):
            yield Row(number, {columns.get("text", "text"): value})
        elif not isinstance(value, dict):
            yield Row(number, {}, "It is neither an object nor a text.")
        elif len(set(map(folded, value))) < len(value):
            yield Row(number, {}, "It has keys that differ only in case.")
        elif value:
            yield Row(number, {columns.get(folded(k)) or k: cell for k, cell in value.items()})


def _rows_inside(name: str, whole: dict[str, Any], key: str | None, wanted: Sequence[str]) -> Any:
    """An object is one row, pandas' columns, rows by their ids, or a wrapper of a list of rows."""
    if {"region_meta", "items"} <= whole.keys() and key is None:
        raise InputError(f"{name} is a SyntaxGym suite; use the command suite, or score_suite.")
    if {"format", "turns", "shown"} <= whole.keys():
        raise InputError(f"{name} is a saved conversation; open it in the page's Chat tab.")
    lists = {k: value for k, value in whole.items() if isinstance(value, list) and value}
    if key is None:
        if len(lists) == len(whole) > 1 and not isinstance(next(iter(lists.values()))[0], dict):
            whole = {column: dict(enumerate(cells)) for column, cells in lists.items()}
        given = [k for k in whole if folded(k) in map(folded, wanted)]
        text_keys = given if wanted else column_names.named(whole, column_names.TEXT)
        if text_keys and all(isinstance(value, dict) for value in whole.values()):
            indices = dict.fromkeys(chain.from_iterable(whole.values()))
            return [{column: cells.get(n) for column, cells in whole.items()} for n in indices]
        records = [tuple(value) for value in whole.values() if _is_a_record(value)]
        if len(records) == len(whole) > 1 and len(set(records)) < len(records):
            return [{"key": own, **record} for own, record in whole.items()]
        is_conversation = any(turns_in(lists[k]) for k in lists if not wanted or k in wanted)
        is_conversation |= lists.keys() == {"history"}
        is_result = {"format", "settings"} <= whole.keys()  # one that we exported
        if (
            not lists
            or is_conversation
            or is_result
            or any(isinstance(whole[k], str) for k in text_keys)
        ):
            return [whole]
    fitting = [k for k in lists if key is None or folded(k) == folded(key)]
    if not fitting:
        listed = ", ".join(f"{each!r:.60}" for each in islice(lists, 20))
        advice = f"give `sheet` one of {listed}" if lists else "leave out `sheet`"
        raise InputError(f"{name} has no list {key!r:.60}; {advice}.")
    if len(fitting) > 1:
        forks = [{"sheet": each} for each in sorted(fitting, key=lambda k: -len(lists[k]))]
        raise Undecided(f"{name} has several lists", forks, "name one with `sheet`")
    rows = lists[fitting[0]]
    return [{fitting[0]: row} if isinstance(row, str) else row for row in rows]


def _nested_rows(name: str, values: Callable[[], Values], key: str) -> Values:
    """Take the objects of every list of this name, at any depth, as the rows."""
    number = 0
    for _, value in values():
        for row in [value] if isinstance(value, ValueError) else _objects_under(value, key):
            number += 1
            yield number, row
    if not number:
        raise InputError(f"{name} has no list {key!r:.60}; correct `sheet`, or leave it out.")


def _objects_under(whole: Any, key: str) -> Iterator[Any]:
    """Each object also gets the plain values that stand around it, such as its passage."""
    waiting: list[tuple[Any, dict[str, Any]]] = [(whole, {})]
    while waiting:
        value, around = waiting.pop()
        if isinstance(value, list):
            waiting += [(each, around) for each in reversed(value)]
        elif isinstance(value, dict):
            around = around | {k: v for k, v in value.items() if not isinstance(v, dict | list)}
            own = [v for k, v in value.items() if folded(k) == folded(key) and isinstance(v, list)]
            for row in chain.from_iterable(own):
                yield around | row if isinstance(row, dict) else row
            if not own:
                waiting += [(each, around) for each in reversed(value.values())]


def _is_a_record(value: Any) -> bool:
    """Tell a row that is filed under its id from a column, whose keys are the rows' numbers."""
    return isinstance(value, dict) and bool(value) and not all(str(k).isdecimal() for k in value)
