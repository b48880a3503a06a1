"""Which column of a multiple-choice test names the right option, and in which format.

A format is how an answer refers to its option: by letter, column name, number or text.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.choice_rows import answer_in, option_named, options_in
from inference.files.layout import column_names
from inference.files.layout.profile import Column, Profile
from inference.files.options import AnswerFormat, ChoiceOptions
from inference.files.spec import Choices

# The likeliest comes first.
FORMATS: tuple[AnswerFormat, ...] = ("letter", "column", "from0", "from1", "text")
MAX_TRIED = 8  # columns of unknown names that may hold the answers
MIN_SHARE_IF_UNNAMED = 0.95  # of the rows, in which such a column must name an option


class FormatFit(NamedTuple):
    """How well a column's cells name their rows' options."""

    formats: list[AnswerFormat]  # those that name an option in the most rows
    share: float  # of the rows in which they do


def with_answer(profile: Profile, options: ChoiceOptions, choices: Choices) -> Choices:
    """Add the column of answers and its format to the choices, if the table has one."""
    candidates = _answer_columns(profile, options, choices)
    rows_have_own_choices = bool(choices.columns)
    if not candidates:
        if options.answer_column is None and rows_have_own_choices:
            _check_no_unnamed_answer_column(profile, options, choices)
        return choices
    if options.answer_format:  # the user gave the format, so none is tried
        return replace(choices, answer=candidates[0], answer_format=options.answer_format)
    fits = {name: _fit_formats(profile, choices, name) for name in candidates}
    if valid_in_most_rows := [name for name in candidates if fits[name].share > 0.5]:
        answer = valid_in_most_rows[0]
    elif options.answer_column or rows_have_own_choices:
        # Most cells name no choice. Use the column anyway: the user chose it, or it is named like
        # an answer in a table that is plainly a test.
        answer = candidates[0]
    else:
        return choices  # all rows share their choices, so the column may be about something else
    answer_format = _only_format(profile, answer, fits[answer].formats)
    return replace(choices, answer=answer, answer_format=answer_format)


def possible_answer_keys(profile: Profile) -> list[str]:
    """List the columns of varying single characters, other than ids. They may be answer keys."""
    keys = []
    for name in profile.columns():
        values = values_without_parentheses(profile[name])
        varies = len(values) > 1
        if varies and max(map(len, values)) == 1 and not column_names.fits(name, column_names.ID):
            keys.append(name)
    return keys


def values_without_parentheses(column: Column) -> set[str]:
    """Return a column's distinct values without parentheses, so that "(A)" gives "A"."""
    return {value.strip("()") for value in column.values}


def _answer_columns(profile: Profile, options: ChoiceOptions, choices: Choices) -> list[str]:
    """List the column that the user named, or else those that are named like an answer."""
    if options.answer_column is not None:
        return [options.answer_column] if options.answer_column else []
    unassigned = profile.columns(without=[*choices.columns, *options.named_columns])
    named = column_names.named(unassigned, column_names.ANSWER)
    return [name for name in named if profile[name].filled_count]


def _check_no_unnamed_answer_column(
    profile: Profile, options: ChoiceOptions, choices: Choices
) -> None:
    """Raise `Undecided` if a column with no usual name has a valid answer in nearly every row."""
    in_use = [*choices.columns, *options.named_columns]
    candidates = [name for name in possible_answer_keys(profile) if name not in in_use]
    # The options may mark the right one themselves, as in {"yes": 1, "no": 0}.
    if isinstance(profile[choices.columns[0]].first_cell, dict):
        candidates.append(choices.columns[0])
    answer_columns = [
        name
        for name in candidates[:MAX_TRIED]
        if _fit_formats(profile, choices, name).share >= MIN_SHARE_IF_UNNAMED
    ]
    if answer_columns:
        why = f"In {profile.table.name}, {answer_columns[0]!r} may name the right options"
        readings = [{"answer_column": name} for name in answer_columns]
        readings.append({"answer_column": ""})  # the table has no answers
        raise Undecided(why, readings, "give `answer_column`")


def _fit_formats(profile: Profile, choices: Choices, column: str) -> FormatFit:
    """Try every format on a column of answers, and keep those that work in the most rows.

    If two formats name the same option in every row, only the likelier one is kept.
    """
    table = profile.table.with_fields([*choices.columns, column])
    row_counts: Counter[AnswerFormat] = Counter()
    # Formats that have named the same option in every row so far have the same running hash.
    hashes = dict.fromkeys(FORMATS, 0)
    for row in table.rows():
        try:
            options = options_in(row.cells, choices, table.is_sheet_or_csv)
            answer = answer_in(row.cells.get(column), table.is_sheet_or_csv)
        except InputError:  # that row will get its own error
            continue
        for format in FORMATS:
            option = option_named(answer, format, options, choices)
            if option:
                row_counts[format] += 1
            hashes[format] = hash((hashes[format], option.text if option else None))
    best_count = max(row_counts.values(), default=0)
    # Where the user gave the choices, an answer is likeliest to be the text of one.
    likeliest_first: tuple[AnswerFormat, ...] = ("text", *FORMATS) if choices.shared else FORMATS
    formats_by_hash: dict[int, AnswerFormat] = {}
    for format in likeliest_first:
        if row_counts[format] == best_count:
            formats_by_hash.setdefault(hashes[format], format)
    return FormatFit(list(formats_by_hash.values()), best_count / table.row_count)


def _only_format(profile: Profile, column: str, formats: list[AnswerFormat]) -> AnswerFormat:
    """Return the one format that fits. Raise `Undecided` if several do."""
    if len(formats) == 1:
        return formats[0]
    raise Undecided(
        f"In {profile.table.name}, the answers in {column!r} could name different options",
        [{"answer_format": format} for format in formats],
        "give `answer_format`",
    )
