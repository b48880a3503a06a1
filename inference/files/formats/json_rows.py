"""JSON and JSON Lines as a table."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import folded, matching_names
from inference.files.conversations import turns_in
from inference.files.formats.json_values import Values, not_json, open_json
from inference.files.input_file import File
from inference.files.layout import column_names
from inference.files.table import Row, Table
from inference.limits import Limits

JsonObject = dict[str, Any]
JSON_LINES = (".jsonl", ".ndjson")
FIRST_OBJECT = re.compile(r'\[?\s*\{\s*"')
KEY = re.compile(r'"(\w+)"\s*:')
USUAL_KEYS = (
    *column_names.TEXT,
    *column_names.CONVERSATION,
    *column_names.PROMPT,
    *column_names.PREFERENCE,
)
OPENING_LINES = 20
MAX_OPENING_LINE = 1000  # characters
MAX_NAMED_LISTS = 20  # in a message


def looks_like_rows(file: File, encoding: str) -> bool:
    """Tell whether a file starts with JSON objects that have a usual key, such as "text"."""
    opening = "".join(islice(file.lines(encoding, MAX_OPENING_LINE), OPENING_LINES)).lstrip()
    usual_keys = column_names.named(KEY.findall(opening), USUAL_KEYS)
    return bool(FIRST_OBJECT.match(opening) and usual_keys)


def read_json(
    file: File, encoding: str, key: str | None, named_columns: Sequence[str], limits: Limits
) -> Table:
    """Read JSON as a table.

    `key` names the list that holds the rows, if the user gave it. `named_columns` are the columns
    that the user named.
    """
    read_values = _open_row_values(file, encoding, key, named_columns)
    columns: dict[str, str] = {}  # by folded name, as keys that differ in case alone are one column
    row_count = 0
    # A first pass counts the rows, and collects the columns in the file's own spelling.
    first_pass = _rows(read_values(), columns={}, limits=limits)
    for row_count, row in enumerate(first_pass, 1):
        limits.check("rows", row_count, f"{file.name} has")
        for name in row.cells:
            columns.setdefault(folded(name), name)
    limits.check("columns", len(columns), f"{file.name} has")
    names_by_number = dict(enumerate(columns.values(), 1))
    table = Table(
        file.name, names_by_number, row_count, lambda: _rows(read_values(), columns, limits)
    )
    return table.with_dialect(sheet=key)  # for JSON, the option `sheet` names the list of rows


def _open_row_values(
    file: File, encoding: str, key: str | None, named_columns: Sequence[str]
) -> Callable[[], Values]:
    """Find the rows in a JSON file. Return a function that yields each as (number, value).

    `key` names the list that holds the rows, if the user gave it.
    """
    read_values, root = open_json(file, encoding)  # `root` is None unless the file is one object
    is_top_level_key = root is not None and folded(key or "") in map(folded, root)
    if key and not is_top_level_key:  # the rows lie in nested lists, as SQuAD's "qas" do
        return partial(_nested_rows, file.name, read_values, key)
    if root is None:  # each line, or each element of the array, is a row
        return read_values
    if file.suffix in JSON_LINES and not key:  # the one object is the file's only row
        return read_values
    rows = _rows_inside(file.name, root, key, named_columns)
    return lambda: enumerate(rows, start=1)


def _rows(values: Values, columns: dict[str, str], limits: Limits) -> Iterator[Row]:
    """Yield a row for each JSON value but {}. A value that cannot be a row gets an error.

    `columns` maps each case-folded key to the spelling that the table uses.
    """
    for number, value in values:
        if isinstance(value, ValueError):
            yield Row(number, {}, f"{not_json(value)}.")
        elif limits.is_too_deep(value):
            yield Row(number, {}, f"It is past the limit of {limits.deepest} levels of nesting.")
        elif isinstance(value, str):  # a bare string is the row {"text": …}
            yield Row(number, {columns.get("text", "text"): value})
        elif not isinstance(value, dict):
            yield Row(number, {}, "It is neither an object nor a text.")
        elif len(set(map(folded, value))) < len(value):
            yield Row(number, {}, "It has keys that differ only in case.")
        elif value:
            yield Row(
                number, {columns.get(folded(key)) or key: cell for key, cell in value.items()}
            )


def _rows_inside(
    file_name: str, root: JsonObject, key: str | None, named_columns: Sequence[str]
) -> Sequence[object]:
    """Find the rows in a file that is one JSON object, `root`.

    `key` is the field that holds the rows, if the user named it.
    """
    if {"region_meta", "items"} <= root.keys() and key is None:
        raise InputError(
            f"{file_name} is a SyntaxGym suite; use the command suite, or score_suite."
        )
    if {"format", "turns", "shown"} <= root.keys():
        raise InputError(f"{file_name} is a saved conversation; open it in the page's Chat tab.")
    lists = {field: value for field, value in root.items() if isinstance(value, list) and value}
    if key is None:
        rows = _rows_of_object(root, lists, named_columns)
        if rows is not None:
            return rows
    return _rows_of_list(file_name, lists, key)


def _rows_of_object(
    root: JsonObject, lists: dict[str, list[Any]], named_columns: Sequence[str]
) -> list[JsonObject] | None:
    """Read a file's top-level object as columns, as rows by their ids, or as one row.

    Return None if the object seems to wrap a list of rows, as {"data": [...]} does. `lists` has the
    object's fields that are non-empty lists. `named_columns` are the columns that the user named.
    """
    text_keys = _text_keys(root, named_columns)
    if _are_columns_as_lists(root, lists):
        # Turn {"text": ["a", "b"]} into the form that pandas writes: {"text": {0: "a", 1: "b"}}.
        root = {column: dict(enumerate(cells)) for column, cells in lists.items()}
    # A dict of dicts may hold columns or rows. A top-level key such as "text" suggests columns.
    is_dict_of_dicts = all(isinstance(value, dict) for value in root.values())
    if is_dict_of_dicts and text_keys:
        return _columns_to_rows(root)
    if _are_rows_by_id(root):
        return [{"key": row_id, **record} for row_id, record in root.items()]
    return [root] if _is_one_row(root, lists, text_keys, named_columns) else None


def _text_keys(root: JsonObject, named_columns: Sequence[str]) -> list[str]:
    """List the keys that the user named as columns. If the user named none, those like "text"."""
    if named_columns:
        return [key for key in root if folded(key) in map(folded, named_columns)]
    return column_names.named(root, column_names.TEXT)


def _columns_to_rows(columns: JsonObject) -> list[JsonObject]:
    """Turn {"text": {"0": "a", "1": "b"}} into [{"text": "a"}, {"text": "b"}]."""
    indices = dict.fromkeys(chain.from_iterable(columns.values()))
    return [{name: cells.get(index) for name, cells in columns.items()} for index in indices]


def _is_one_row(
    root: JsonObject,
    lists: dict[str, list[Any]],
    text_keys: Sequence[str],
    named_columns: Sequence[str],
) -> bool:
    """Tell whether an object is itself one row, and not a wrapper around a list of rows.

    `lists` has the object's fields that are non-empty lists. `text_keys` are the keys that may hold
    the row's text, and `named_columns` are the columns that the user named.
    """
    possible_chat_keys = list(lists)
    if named_columns:  # then only a column that the user named can be the row's chat
        possible_chat_keys = [key for key in lists if key in text_keys]
    has_turns = any(turns_in(lists[key]) for key in possible_chat_keys)
    # A lone "history" list holds one prompt's earlier exchanges, and not rows.
    is_conversation = has_turns or lists.keys() == {"history"}
    is_exported_result = {"format", "settings"} <= root.keys()
    has_text = any(isinstance(root[key], str) for key in text_keys)
    return not lists or is_conversation or is_exported_result or has_text


def _are_columns_as_lists(root: JsonObject, lists: dict[str, list[Any]]) -> bool:
    """Tell whether an object is like {"id": [1, 2], "text": ["…", "…"]}.

    `lists` has the object's fields that are non-empty lists.
    """
    has_only_lists = len(lists) == len(root)
    if not has_only_lists or len(lists) < 2:  # a single list, as in {"data": [...]}, holds rows
        return False
    first_list = next(iter(lists.values()))
    holds_rows = isinstance(first_list[0], dict)  # as in {"train": [{...}], "test": [{...}]}
    return not holds_rows


def _are_rows_by_id(root: JsonObject) -> bool:
    """Tell whether an object is like {"a": {"text": "…"}, "b": {"text": "…"}}."""
    if not all(map(_is_a_record, root.values())):
        return False
    distinct_keys = {tuple(record) for record in root.values()}
    return len(distinct_keys) < len(root)  # some records have the same keys


def _is_a_record(value: object) -> bool:
    """Tell whether a value is like the row {"text": "…"}, and unlike the column {"0": "…"}."""
    return isinstance(value, dict) and any(not str(key).isdecimal() for key in value)


def _rows_of_list(file_name: str, lists: dict[str, list[Any]], key: str | None) -> list[object]:
    """Return the rows in the list that `key` names, or in the only list if `key` is None."""
    matches = list(lists) if key is None else matching_names(lists, key)
    if not matches:
        names = ", ".join(f"{field!r:.60}" for field in islice(lists, MAX_NAMED_LISTS))
        advice = f"give `sheet` one of {names}" if lists else "leave out `sheet`"
        raise InputError(f"{file_name} has no list {key!r:.60}; {advice}.")
    if len(matches) > 1:
        longest_first = sorted(matches, key=lambda field: -len(lists[field]))
        readings = [{"sheet": field} for field in longest_first]
        raise Undecided(f"{file_name} has several lists", readings, "name one with `sheet`")
    field = matches[0]
    # A bare string becomes a row with one column, which is named after the list.
    return [{field: row} if isinstance(row, str) else row for row in lists[field]]


def _nested_rows(file_name: str, read_values: Callable[[], Values], key: str) -> Values:
    """Yield as numbered rows the elements of every list named `key`, at any depth.

    A value that could not be parsed is a `ValueError`, and is passed on as one row.
    """
    number = 0
    for _, value in read_values():
        rows = [value] if isinstance(value, ValueError) else _objects_under(value, key)
        for row in rows:
            number += 1
            yield number, row
    if not number:
        raise InputError(f"{file_name} has no list {key!r:.60}; correct `sheet`, or leave it out.")


def _objects_under(root: object, key: str) -> Iterator[object]:
    """Yield the elements of the lists named `key`, depth first.

    Each object inherits the scalar fields of the objects that enclose it, as a question does its
    passage.
    """
    stack: list[tuple[object, JsonObject]] = [(root, {})]
    while stack:
        value, inherited = stack.pop()
        if isinstance(value, list):
            stack += [(element, inherited) for element in reversed(value)]
        elif isinstance(value, dict):
            plain_fields = {
                name: inner for name, inner in value.items() if not isinstance(inner, dict | list)
            }
            inherited = inherited | plain_fields
            row_lists = [
                inner
                for name, inner in value.items()
                if folded(name) == folded(key) and isinstance(inner, list)
            ]
            for row in chain.from_iterable(row_lists):
                yield (inherited | row) if isinstance(row, dict) else row
            if not row_lists:
                stack += [(inner, inherited) for inner in reversed(value.values())]
