"""The roles of the columns in a multiple-choice test."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile
from string import ascii_uppercase
from typing import Any

from inference.errors import InputError
from inference.files import templates
from inference.files.ambiguity import Keywords, Undecided
from inference.files.choice_rows import answer_in, listed_options, option_named, options_in
from inference.files.layout import column_names
from inference.files.layout.candidates import alike, word_columns
from inference.files.layout.contexts import context_column, has_two_values
from inference.files.layout.profile import Column, Profile, Trait
from inference.files.layout.texts import texts_spec
from inference.files.options import AnswerFormat, ChoiceOptions
from inference.files.spec import Choices, FileSpec, listed

FORMATS: tuple[AnswerFormat, ...] = (
    "letter",
    "column",
    "from0",
    "from1",
    "text",
)  # likeliest first
MARKS = (ascii_uppercase, "123456789")
MOST_TRIED = 8  # columns that may hold the answers


def named_options(profile: Profile) -> list[str]:
    """Find columns such as A, B and C, or one that holds a list."""
    if columns := column_names.option_columns(profile.table.columns):
        return columns
    lists = column_names.named(profile.columns(), column_names.OPTION_LIST)
    return [name for name in lists if profile[name].share(Trait.LIST) > 0.5][:1]


def holds_a_test(profile: Profile) -> bool:
    return bool(
        named_options(profile) and column_names.named(profile.table.columns, column_names.ANSWER)
    )


def choices_spec(profile: Profile, options: ChoiceOptions, has_context: bool) -> FileSpec:
    columns = () if options.choice else options.choice_column or tuple(named_options(profile))
    if not (options.choice or columns):
        raise _which_options(profile)
    choices = Choices(options.choice, columns, template=options.template)
    choices = _with_answer(profile, options, choices)
    if options.template:
        first = templates.fields_of(options.template)[0]
        return FileSpec(texts=(first,), context=options.context_column or None, choices=choices)
    if options.choice:
        spec = texts_spec(profile, replace(options, target_column=""), has_context)
    else:
        spec = _prompt_spec(profile, options, choices)
    if profile[spec.texts[0]].share(Trait.HAS_BLANK) >= 0.8:
        raise InputError(
            f"In {profile.table.name}, the choices fill a blank in {spec.texts[0]!r}, which is not "
            "read; write out the whole sentence for each choice, and score those as pairs."
        )
    return replace(spec, choices=choices)


def _which_options(profile: Profile) -> InputError:
    table, free = profile.table, profile.columns()
    if crowded := column_names.first_named(free, column_names.OPTION_LIST):
        return InputError(
            f"In {table.name}, {crowded!r} has several options in one cell, which is not read; "
            'give each option a column, or write them as a list such as ["yes", "no"].'
        )
    forks: list[Keywords] = []
    wrong, right = (
        column_names.named(free, column_names.DISTRACTOR),
        column_names.first_named(free, column_names.ANSWER),
    )
    if wrong and right:
        forks.append({"choice_column": [right, *wrong], "answer_column": right})
    if "sheet" in table.dialect:
        nested = [key for name in table.columns for key in _lists_in(name, profile[name].first)]
        forks += [{"sheet": key} for key in list(dict.fromkeys(nested))[:2]]
    forks += _listed_in_prompts(profile)
    lists = [name for name in free if profile[name].share(Trait.LIST) > 0.5]
    lists = [name for name in lists if len(listed_options(profile[name].first) or ()) > 1]
    series = [
        own for own in column_names.numbered_series(table.columns) if _may_be_options(profile, own)
    ]
    forks += [{"choice_column": columns} for columns in series[::-1]]
    forks += [{"choice_column": name} for name in sorted(lists, key=lambda name: name.count("."))]
    forks += _beside_a_key(profile)
    words = [name for name in word_columns(profile, free) if name != right]
    prose = [name for name in profile.prose() if name != right]
    for columns in (alike(profile, prose), words, prose[1:], prose[2:]):
        if len(columns) > 1 and not series:
            forks.append({"choice_column": columns})
    why = f"In {table.name}, no columns are plainly the options"
    advice = "name them with `choice_column`, or give `choice` if the prompt lists them by letter"
    return Undecided(why, forks, advice)


def _lists_in(name: str, cell: Any) -> Iterator[str]:
    """Name the lists of objects in a cell, which may each be a question. The deepest come first."""
    if isinstance(cell, dict):
        for key, inner in cell.items():
            yield from _lists_in(key, inner)
    elif isinstance(cell, list) and cell and isinstance(cell[0], dict):
        yield from _lists_in(name, cell[0])
        yield name


def _listed_in_prompts(profile: Profile) -> Iterator[Keywords]:
    """Yield readings in which the prompt lists the options, and their marks are scored."""
    for name, series in product(profile.prose(), MARKS):
        counts = profile[name].option_marks
        marks = list(takewhile(counts.__contains__, series))
        if len(marks) < 2 or counts[marks[1]] < 0.8 * profile[name].filled:
            continue
        asks_for_one = str(profile[name].first).rstrip().endswith(":")
        prompt = templates.joining([name]) + ("" if asks_for_one else "\nAnswer:")
        keys = [n for n in _possible_keys(profile) if _marks_in(profile[n]) <= set(marks)]
        for key in keys[:2]:
            yield {"template": prompt, "choice": marks, "answer_column": key}
        if not keys:
            yield {"template": prompt, "choice": marks}


def _possible_keys(profile: Profile) -> list[str]:
    """List the columns of single characters, which may name each row's right option."""
    found = []
    for name in profile.columns():
        marks = _marks_in(profile[name])
        if (
            len(marks) > 1
            and max(map(len, marks)) == 1
            and not column_names.fits(name, column_names.ID)
        ):
            found.append(name)
    return found


def _marks_in(column: Column) -> set[str]:
    return {value.strip("()") for value in column.values}


def _beside_a_key(profile: Profile) -> Iterator[Keywords]:
    """Yield readings in which a column of letters picks one of those between it and the prompt."""
    columns = profile.table.columns
    prompt = next((name for name in columns if profile[name].is_prose), None)
    for key in columns if prompt else ():
        letters = {value.upper() for value in profile[key].values}
        between = columns[columns.index(str(prompt)) + 1 : columns.index(key)]
        if letters and len(between) > 1 and letters <= set(ascii_uppercase[: len(between)]):
            yield {"choice_column": list(between), "answer_column": key}


def _may_be_options(profile: Profile, columns: Sequence[str]) -> bool:
    """Tell whether columns are all of texts or all of numbers, and leave some prose as a prompt."""
    are_alike = len({profile[name].is_wordy for name in columns}) == 1
    return are_alike and bool(profile.prose(without=columns))


def _prompt_spec(profile: Profile, options: ChoiceOptions, choices: Choices) -> FileSpec:
    """Find the prompt among the columns that hold neither an option nor the answer."""
    taken = [*choices.columns, choices.answer, options.group]
    if options.column:
        return FileSpec(
            texts=options.column, context=context_column(profile, options, options.column)
        )
    free = profile.columns(without=[*taken, options.context_column])
    asked = [
        n
        for n in column_names.named(free, ("prompt", *column_names.QUESTION))
        if profile[n].is_wordy
    ]
    usual = [name for name in column_names.named(free, column_names.TEXT) if profile[name].is_wordy]
    prose = [name for name in free if profile[name].is_prose]
    found = asked[:1] or usual or prose
    why = "no one column is plainly the prompt"
    if len(found) == 1:
        context = context_column(profile, options, found)
        unread = [name for name in prose if name not in (found[0], context)]
        if has_two_values(profile, found):
            why = f"the prompt in {found[0]!r} has at most two values"
        elif unread and found != usual:
            why = f"the prose in {listed(unread[:4])} would stay unread"
        else:
            return FileSpec(texts=(found[0],), context=context)
    forks = _prompts(profile, choices, prose, found)
    advice = "name it with `column`, or give a `template`"
    raise Undecided(f"In {profile.table.name}, {why}", forks, advice)


def _prompts(
    profile: Profile, choices: Choices, prose: list[str], found: list[str]
) -> list[Keywords]:
    """List the likely prompts. Prose that stands after the answer usually explains it."""
    order = profile.columns()
    end = order.index(choices.answer or choices.columns[-1])
    question = [name for name in found if name in prose and len(found) == 1]
    others = [name for name in prose if name not in question]
    passages = [
        n
        for n in others
        if column_names.fits(n, (*column_names.TEXT, *column_names.CONTEXT, *column_names.PASSAGE))
    ]
    earlier = [name for name in others if order.index(name) < end or name in passages]
    earlier = [name for name in earlier if not column_names.fits(name, column_names.EXPLANATION)]
    readings = [[*earlier, *question], [*passages, *question], question, [*others, *question]]
    readings += [[name] for name in (*prose, *found)]
    return [_as_prompt(columns) for columns in readings if columns]


def _as_prompt(columns: Sequence[str]) -> Keywords:
    return {"template": templates.joining(columns)} if columns[1:] else {"column": columns[0]}


def _with_answer(profile: Profile, options: ChoiceOptions, choices: Choices) -> Choices:
    if options.answer_column is not None:
        found = [options.answer_column] if options.answer_column else []
    else:
        taken = [*choices.columns, *options.named_columns]
        found = column_names.named(profile.columns(without=taken), column_names.ANSWER)
        found = [name for name in found if profile[name].filled]
    if options.answer_format and found:
        return replace(choices, answer=found[0], answer_format=options.answer_format)
    fitting = {name: _formats_that_fit(profile, choices, name) for name in found}
    for name, (formats, share) in fitting.items():
        if share > 0.5 or options.answer_column:
            return replace(choices, answer=name, answer_format=_one_format(profile, name, formats))
    if found and choices.columns:  # beside each row's own options, it can be nothing else
        formats = fitting[found[0]][0]
        return replace(
            choices, answer=found[0], answer_format=_one_format(profile, found[0], formats)
        )
    if options.answer_column is None and choices.columns:
        _check_no_answers(profile, options, choices)
    return choices


def _check_no_answers(profile: Profile, options: ChoiceOptions, choices: Choices) -> None:
    """Ask about a column of any name that names one of the options in every row."""
    taken = [*choices.columns, *options.named_columns]
    keys = [name for name in _possible_keys(profile) if name not in taken]
    if isinstance(profile[choices.columns[0]].first, dict):  # its options may be marked
        keys.append(choices.columns[0])
    keys = [n for n in keys[:MOST_TRIED] if _formats_that_fit(profile, choices, n)[1] >= 0.95]
    if keys:
        why = f"In {profile.table.name}, {keys[0]!r} may name the right options"
        forks = [{"answer_column": name} for name in (*keys, "")]
        raise Undecided(why, forks, "give `answer_column`")


def _formats_that_fit(
    profile: Profile, choices: Choices, column: str
) -> tuple[list[AnswerFormat], float]:
    """List the formats that name an option in the most rows, and give the share of those rows.

    Of formats that always name the same option, only the first is listed.
    """
    table = profile.table.with_fields([*choices.columns, column])
    fits: Counter[AnswerFormat] = Counter()
    marks = dict.fromkeys(FORMATS, 0)  # a running hash of the options that each has named
    for row in table.rows():
        try:
            options = options_in(row.cells, choices, table.has_cells)
            answer = answer_in(row.cells.get(column), table.has_cells)
        except InputError:  # that row will get its own error
            continue
        for format in FORMATS:
            option = option_named(answer, format, options, choices)
            fits[format] += option is not None
            marks[format] = hash((marks[format], option and option.text))
    most = max(fits.values(), default=0)
    distinct: dict[int, AnswerFormat] = {}
    for format in ("text", *FORMATS) if choices.shared else FORMATS:
        if fits[format] == most:
            distinct.setdefault(marks[format], format)
    return list(distinct.values()), most / table.row_count


def _one_format(profile: Profile, column: str, formats: list[AnswerFormat]) -> AnswerFormat:
    if len(formats) == 1:
        return formats[0]
    raise Undecided(
        f"In {profile.table.name}, the answers in {column!r} could name different options",
        [{"answer_format": format} for format in formats],
        "give `answer_format`",
    )
