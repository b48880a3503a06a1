"""Which of a table's columns are the text, the context, a prompt or a pair's two sides."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files.cells import PREFERRED, SIDE_NAMES, TEXT_NAMES, Shape, folded
from inference.files.conversations import (
    QUESTION_NAMES,
    holds_turns,
    obvious_reply,
    prompts_for,
    transcribed,
)
from inference.files.entries import Columns
from inference.files.grouping import grouping_of
from inference.files.keys import named as keys_named
from inference.files.options import ASTERISKS, ChoiceOptions, PairOptions, TableOptions, TextOptions
from inference.files.quiz import Quiz
from inference.files.table import Table
from inference.files.targets import check_no_targets, has_starred_targets

CONTEXT_NAMES = ("context", "prefix")
LABEL = re.compile(r"[\w-]+( [\w-]+){0,2}")


def columns_of(table: Table, options: TableOptions, context: Any) -> Columns:
    if isinstance(options, PairOptions):
        return _with_group(_pair_columns(table, options, context), ["group"])
    assert isinstance(options, TextOptions)
    return _with_group(_text_columns(table, options, context), ["cond|condition"])


def quiz_columns(quiz: Quiz, options: ChoiceOptions, context: Any) -> Columns:
    """The prompt is sought among the columns that hold neither an option nor the answer."""
    table = quiz.table
    if not (quiz.columns or quiz.fields):
        return columns_of(table, replace(options, target_column=""), context)
    others = {
        n: name for n, name in table.numbered.items() if name not in (*quiz.columns, quiz.answer)
    }
    rest = replace(table, numbered=others)
    named = options.column and table.column(options.column, "column")
    asked = [name for name in rest.columns if folded(name) in ("prompt", *QUESTION_NAMES)]
    text = next(iter(quiz.fields), None) or named or next(iter(asked), rest.obvious_text_column())
    if not text:
        raise table.refusal("has no obvious prompt", "name it with `column`, or give a `template`")
    is_given = quiz.fields and options.context_column is None  # the template says what is read
    own = None if is_given else _context_column(rest, options, [text], context)
    return _with_group(Columns(table, options, [text], own, context), ["cond|condition"])


def _with_group(columns: Columns, usual_names: Sequence[str]) -> Columns:
    table, wanted = columns.table, columns.options.group
    if wanted is None:
        found = keys_named(columns.carried, usual_names)
    else:
        found = [name for name in columns.carried if wanted and folded(name) == folded(wanted)]
    if wanted and not found:
        raise table.refusal(f"cannot be grouped by {wanted!r:.60}", "correct `group`")
    if not found:
        return columns
    # A spoilt cell spoils the row only where the user relies on it.
    is_relied_on = wanted or len(columns.texts) == 2
    keys = [*columns.keys, found[0]] if is_relied_on else columns.keys
    return replace(columns, group=found[0], keys=keys)


def _text_columns(table: Table, options: TextOptions, context: Any) -> Columns:
    if table.is_plain:
        is_starred = options.lines and _has_asterisks(table, options, table.columns[0])
        return Columns(
            table, options, table.columns, shared_context=context, has_targets=is_starred
        )
    wanted = options.target_column != ASTERISKS and options.target_column
    target = table.column(wanted, "target_column") if wanted else None
    named = options.column and table.column(options.column, "column")
    if not named and len(sides := table.obvious_sides()) == 2:
        _check_no_pairs(table, [*sides.values()])
    if not (options.item_column or options.target_column):
        reply = named or (None if options.context_column else obvious_reply(table))
        if reply and (not named or _is_reply(table, named, options)):
            return _replies(table, options, [reply], context)
    given = [table.column(name, "item_column") for name in options.item_column]
    if options.position_column:
        given.append(table.column(options.position_column, "position_column"))
    given += [target] if target else []
    own = _context_column(table, options, [named, *given], context)
    text = named or table.obvious_text_column([own, *given], follows_context=bool(own))
    if not text and own and not options.context_column and table.obvious_text_column() == own:
        text, own = own, None
    if not text:
        raise table.refusal("has no one obvious text column", "name it with `column`")
    if own and not options.context_column:
        _check_not_labels(table, own, text)
    if target or _has_asterisks(table, options, text):
        keys = [target] if target else []
        return Columns(table, options, [text], own, context, keys, has_targets=True, target=target)
    grouping = grouping_of(table, text, own, options)
    keys = grouping.columns if grouping else []
    if options.target_column is None and not grouping:
        check_no_targets(table, text)
    if not named:
        _check_no_rival(table, text, [own, *keys], is_grouped=bool(grouping))
    return Columns(table, options, [text], own, context, keys, grouping)


def _has_asterisks(table: Table, options: TextOptions, column: str) -> bool:
    is_open = options.target_column is None and not (options.verbatim or options.item_column)
    return options.target_column == ASTERISKS or (is_open and has_starred_targets(table, column))


def _pair_columns(table: Table, options: PairOptions, context: Any) -> Columns:
    sides = table.obvious_sides()
    for side in SIDE_NAMES:
        if named := getattr(options, side):
            sides[side] = table.column(named, side)
        elif side not in sides:
            why = f"has no obvious column of {side} sentences"
            raise table.refusal(why, f"name it with `{side}`")
    texts = [sides["good"], sides["bad"]]
    if all(_is_reply(table, name, options) for name in texts):
        return _replies(table, options, texts, context)
    own = _context_column(table, options, texts, context)
    asked = [
        name for name in prompts_for(table, texts) if folded(name) in ("prompt", *QUESTION_NAMES)
    ]
    if asked and not (own or context) and options.context_column is None:
        raise _context_question(table, asked[0], "may be the context of both sides")
    if own and not options.context_column:
        _check_not_labels(table, own, texts[0])
    return Columns(table, options, texts, own, context)


def _is_reply(table: Table, column: str, options: TableOptions) -> bool:
    """Tell whether a column holds turns, or one side of a preference after its prompt."""
    if holds_turns(table, column):
        return True
    if options.context_column is not None or not PREFERRED.search(column):
        return False
    return bool(prompts_for(table, [column])) or any(map(transcribed, table.cells(column)))


def _replies(table: Table, options: TableOptions, texts: list[str], context: Any) -> Columns:
    if context:
        raise InputError(f"{table.name} holds whole conversations; leave out `context`.")
    prompts = prompts_for(table, texts)
    if options.context_column:
        prompts = [table.column(options.context_column, "context_column")]
    return Columns(table, options, texts, prompts=prompts)


def _context_column(
    table: Table, options: TableOptions, taken: Sequence[str | None], shared: Any
) -> str | None:
    if options.context_column is not None:
        if shared and options.context_column:
            raise InputError("Both `context` and `context_column` were given; use just one.")
        return options.context_column and table.column(options.context_column, "context_column")
    found = [name for name in table.columns if folded(name) in CONTEXT_NAMES and name not in taken]
    found = [name for name in found if folded(name) != folded(options.group or "")]
    found = [name for name in found if not table.shape(name).is_key]
    if len(found) > 1:
        raise table.refusal("has several columns of contexts", "name one with `context_column`")
    if found and shared:
        raise InputError(
            f"{table.name} has contexts of its own in {found[0]!r}; leave out `context`, or pass "
            "over that column with `context_column=''`."
        )
    return found[0] if found else None


def _check_no_pairs(table: Table, sides: list[str]) -> None:
    is_preference = PREFERRED.search(sides[0])
    if is_preference or not table.obvious_text_column(sides):
        raise InputError(
            f"{table.name} holds pairs, in {sides[0]!r} and {sides[1]!r}; score them with the "
            "command pairs or with score_pairs, or name one column with `column`."
        )


def _check_not_labels(table: Table, context: str, text: str) -> None:
    """An experiment's column "context" may name its conditions, such as "neutral"."""
    rows = [row for row in zip(table.cells(context), table.cells(text), strict=True) if all(row)]
    if rows and all(own.startswith(before) for before, own in rows):
        raise _context_question(table, context, f"is also the start of {text!r}")
    is_word = table.shape(context) == Shape.WORD and table.shape(text).is_prose
    are_labels = all(LABEL.fullmatch(cell) and (is_word or cell.islower()) for cell, _ in rows)
    if rows and are_labels and rows[0][1][0].isupper():
        raise _context_question(table, context, "holds either contexts or labels")


def _context_question(table: Table, column: str, why: str) -> InputError:
    return InputError(
        f"In {table.name}, {column!r} {why}; read it first with `context_column={column!r}`, or "
        "pass over it with `context_column=''`."
    )


def _check_no_rival(table: Table, text: str, taken: Sequence[str | None], is_grouped: bool) -> None:
    """Refuse where another column is as likely to be the text, such as "word_with_punct"."""

    def letters(column: str) -> list[str]:
        return [re.sub(r"\W", "", cell).casefold() for cell in table.cells(column)]

    def is_rival(name: str) -> bool:
        if table.shape(name).is_prose and table.shape(text) == Shape.WORD and not is_grouped:
            sentences = zip(table.cells(text), table.cells(name), strict=False)
            return bool(table.cells(text)) and all(word in line for word, line in sentences)
        is_named_alike = TEXT_NAMES.intersection(re.split(r"[\W_]+", folded(name)))
        differs = table.cells(name) != table.cells(text)
        return bool(is_named_alike) and differs and letters(name) == letters(text)

    if rivals := [name for name in table.columns if name not in (text, *taken) and is_rival(name)]:
        raise InputError(
            f"In {table.name}, the text could be {text!r} or {rivals[0]!r}; say which with "
            f"`column={text!r}` or `column={rivals[0]!r}`."
        )
