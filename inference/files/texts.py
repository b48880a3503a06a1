"""Opening files of texts or of pairs. What is wrong with a whole file is said before scoring."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from inference.errors import InputError
from inference.files.entries import Columns, Entry
from inference.files.file import File
from inference.files.items import Items
from inference.files.options import PairOptions, TableOptions, TextOptions
from inference.files.reading import TEXT, is_table, read_each, read_lines, read_table, read_whole
from inference.files.table import Table, folded
from inference.limits import Limits

SIDE_NAMES = {
    "good": re.compile(r"(sent(ence)?.?)?(good|grammatical|acceptable|correct)(.?sent(ence)?)?"),
    "bad": re.compile(
        r"(sent(ence)?.?)?(bad|ungrammatical|unacceptable|incorrect)(.?sent(ence)?)?"
    ),
}


@dataclass(frozen=True)
class Texts:
    entries: Callable[[], Iterator[Entry]]
    count: int  # of rows: a pair has two entries
    columns: list[str]  # those carried into the results
    notes: list[str]
    has_rows: bool

    @classmethod
    def given(cls, text: str, context: Any) -> "Texts":
        if not text:
            raise InputError("The text is empty; give some text to score.")
        return cls(lambda: iter([Entry(text, context)]), 1, [], [], has_rows=False)


def open_texts(files: Sequence[File], options: TextOptions, context: Any, limits: Limits) -> Texts:
    if options.position_column and not options.item_column:
        raise InputError("--position-column is a place within an item; give --item-column too.")
    chosen = read_each(files, lambda file: _text_columns(file, options, limits), limits)
    joiners = [_items(columns, options) for columns in chosen]

    def entries() -> Iterator[Entry]:
        for columns, items in zip(chosen, joiners, strict=True):
            yield from items.join(columns.entries(context)) if items else columns.entries(context)

    has_rows = options.lines or not all(columns.is_plain for columns in chosen)
    return _together(chosen, entries, options, context, has_rows)


def open_pairs(files: Sequence[File], options: PairOptions, context: Any, limits: Limits) -> Texts:
    chosen = read_each(files, lambda file: _pair_columns(file, options, limits), limits)

    def entries() -> Iterator[Entry]:
        return (entry for columns in chosen for entry in columns.entries(context))

    return _together(chosen, entries, options, context, has_rows=True)


def obvious_side_column(table: Table, side: str) -> str | None:
    found = [name for name in table.columns if SIDE_NAMES[side].fullmatch(name.lower())]
    return found[0] if len(found) == 1 else None


def _together(
    chosen: list[Columns],
    entries: Callable[[], Iterator[Entry]],
    options: TableOptions,
    context: Any,
    has_rows: bool,
) -> Texts:
    if context and options.context_column:
        raise InputError("Both --context and --context-column were given; use one or the other.")
    count = sum(columns.row_count for columns in chosen)
    carried = dict.fromkeys(name for columns in chosen for name in columns.carried)
    notes = [note for columns in chosen for note in columns.table.notes]
    return Texts(entries, count, list(carried), notes, has_rows)


def _text_columns(file: File, options: TextOptions, limits: Limits) -> Columns:
    named = [options.column, options.context_column, *options.item_column, options.position_column]
    wanted, lead = [name for name in named if name], options.joiner or ""
    is_described = options.delimiter or options.sheet or options.header_row is not None
    if not (wanted or is_described or is_table(file)):
        read = read_lines if options.lines else read_whole
        return Columns(read(file, options, limits), [TEXT], None, lead, is_plain=True)
    table = read_table(file, options, wanted, limits)
    context = _context_column(table, options)
    ids = [table.column(name, "--item-column") for name in options.item_column]
    if options.column:
        text: str | None = table.column(options.column, "--column")
    else:
        text = table.obvious_text_column(without=[context, *ids])
    if text is None:
        raise table.refusal("has no one obvious text column", "name it with --column")
    return Columns(table, [text], context, "" if ids else lead)


def _pair_columns(file: File, options: PairOptions, limits: Limits) -> Columns:
    named = [options.good, options.bad, options.context_column]
    table = read_table(file, options, [name for name in named if name], limits)
    sides = [_side_column(table, getattr(options, side), side) for side in SIDE_NAMES]
    columns = Columns(table, sides, _context_column(table, options), options.joiner or "")
    if options.group and folded(options.group) not in map(folded, columns.carried):
        raise table.refusal(f"cannot be grouped by {options.group!r:.60}", "correct --group")
    return columns


def _context_column(table: Table, options: TableOptions) -> str | None:
    return options.context_column and table.column(options.context_column, "--context-column")


def _side_column(table: Table, named: str | None, side: str) -> str:
    found = table.column(named, f"--{side}") if named else obvious_side_column(table, side)
    if found is None:
        raise table.refusal(f"has no obvious column of {side} sentences", f"name it with --{side}")
    return found


def _items(columns: Columns, options: TextOptions) -> Items | None:
    if not options.item_column:
        return None
    find = columns.table.column
    ids = [find(name, "--item-column") for name in options.item_column]
    position = options.position_column and find(options.position_column, "--position-column")
    if not {*ids, position or ids[0]} <= set(columns.carried):
        raise InputError("One column is named for two uses; choose different ones.")
    items = Items(ids, position, options.joiner)
    items.check(columns.entries(""))
    return items
