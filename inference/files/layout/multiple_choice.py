"""Deciding the roles of the columns in a multiple-choice test.

A "reading" is one way to read the table, as keywords such as {"choice_column": ["A", "B"]}.
`Undecided` has the user choose among them. A "choice" or "option" is a possible answer, but the
argument `options` holds the user's settings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile
from string import ascii_uppercase

from inference.errors import InputError
from inference.files import templates
from inference.files.ambiguity import Keywords, Undecided
from inference.files.choice_rows import listed_options
from inference.files.layout import column_names
from inference.files.layout.answers import (
    possible_answer_keys,
    values_without_parentheses,
    with_answer,
)
from inference.files.layout.candidates import MAX_QUOTED, version_columns, word_columns
from inference.files.layout.contexts import find_context_column, prompts_look_like_labels
from inference.files.layout.profile import USUALLY, Column, Profile
from inference.files.layout.texts import texts_spec
from inference.files.options import ChoiceOptions
from inference.files.spec import Choices, FileSpec, quoted_names

MAX_OFFERED = 2  # nested lists, or columns of answers, that one guess offers
OPTION_MARKS = (ascii_uppercase, "123456789")  # how a prompt may count its options
PASSAGE_NAMES = (*column_names.TEXT, *column_names.CONTEXT, *column_names.PASSAGE)


def named_choice_columns(profile: Profile) -> list[str]:
    """Find columns such as A, B and C, or one such as "choices" that holds a list."""
    if columns := column_names.option_columns(profile.table.columns):
        return columns
    for name in column_names.named(profile.columns(), column_names.OPTION_LIST):
        if profile[name].has_lists:
            return [name]
    return []


def is_multiple_choice(profile: Profile) -> bool:
    """Tell whether a table has columns that are named like options and like an answer."""
    answers = column_names.named(profile.table.columns, column_names.ANSWER)
    return bool(named_choice_columns(profile) and answers)


def choices_spec(profile: Profile, options: ChoiceOptions, has_shared_context: bool) -> FileSpec:
    """Find the columns with a test's choices, its answers and its prompt.

    `has_shared_context` tells whether the user gave one context for all the rows.
    """
    shared_choices = options.choice  # which the user gave for all the rows
    choice_columns: tuple[str, ...] = ()
    if not shared_choices:  # each row has its own
        choice_columns = options.choice_column or tuple(named_choice_columns(profile))
        if not choice_columns:
            raise _unknown_choice_columns_error(profile)
    choices = Choices(shared_choices, choice_columns, template=options.template)
    choices = with_answer(profile, options, choices)
    if options.template:
        # A spec needs a text column, so the template's first one stands in.
        first_field = templates.fields_of(options.template)[0]
        return FileSpec(
            texts=(first_field,), context=options.context_column or None, choices=choices
        )
    if shared_choices:  # any table of texts will do, and each text is a prompt
        without_targets = replace(options, target_column="")  # "" turns off the search for targets
        spec = texts_spec(profile, without_targets, has_shared_context)
    else:
        spec = _prompt_spec(profile, options, choices)
    if profile[spec.texts[0]].has_cloze_blanks:
        raise InputError(
            f"In {profile.table.name}, the choices fill a blank in {spec.texts[0]!r}, which is not "
            "read; write out the whole sentence for each choice, and score those as pairs."
        )
    return replace(spec, choices=choices)


def _unknown_choice_columns_error(profile: Profile) -> InputError:
    """Return the error that asks which columns are the options.

    If a column such as "choices" is there but holds no list, the error refuses the file instead.
    """
    file_name = profile.table.name
    if unsplit := column_names.first_named(profile.columns(), column_names.OPTION_LIST):
        return InputError(
            f"In {file_name}, {unsplit!r} has several options in one cell, which is not read; "
            'give each option a column, or write them as a list such as ["yes", "no"].'
        )
    why = f"In {file_name}, no columns are plainly the options"
    advice = "name them with `choice_column`, or give `choice` if the prompt lists them by letter"
    return Undecided(why, list(_option_readings(profile)), advice)


def _option_readings(profile: Profile) -> Iterator[Keywords]:
    """Yield readings for a table whose option columns have no usual names, the likeliest first."""
    names = profile.columns()  # with their nested fields
    answer = column_names.first_named(names, column_names.ANSWER)
    distractors = column_names.named(names, column_names.DISTRACTOR)
    if distractors and answer:
        # The answer's text is itself one of the options.
        yield {"choice_column": [answer, *distractors], "answer_column": answer}
    yield from _nested_question_readings(profile)
    yield from _options_in_prompt_readings(profile)

    numbered = column_names.numbered_series(profile.table.columns)
    series = [columns for columns in numbered if _may_be_options(profile, columns)]
    for columns in reversed(series):  # the last first, as options follow their prompt
        yield {"choice_column": columns}
    lists = [name for name in names if _lists_several_options(profile[name])]
    for name in sorted(lists, key=lambda name: name.count(".")):  # the least nested first
        yield {"choice_column": name}
    yield from _lettered_key_readings(profile)
    if not series:  # numbered columns would be better evidence than the cells' looks
        yield from _readings_by_looks(profile, answer)


def _readings_by_looks(profile: Profile, answer: str | None) -> Iterator[Keywords]:
    """Yield readings that guess the options from what the columns other than `answer` hold."""
    words = [name for name in word_columns(profile, profile.columns()) if name != answer]
    prose = [name for name in profile.prose_columns() if name != answer]
    guesses = [
        version_columns(profile, prose),  # versions of one sentence
        words,  # each option is a single word
        prose[1:],  # a question, and then its options
        prose[2:],  # a passage and a question, and then the options
    ]
    for columns in guesses:
        if len(columns) > 1:
            yield {"choice_column": columns}


def _lists_several_options(column: Column) -> bool:
    return column.has_lists and len(listed_options(column.first_cell) or ()) > 1


def _nested_question_readings(profile: Profile) -> list[Keywords]:
    """List readings that take the objects of a nested list as the rows.

    The `sheet` setting names that list, as it names a workbook's sheet.
    """
    if "sheet" not in profile.table.dialect:  # only JSON and workbooks have that setting
        return []
    keys: list[str] = []
    for name in profile.table.columns:
        keys += _lists_of_objects(name, profile[name].first_cell)
    distinct_keys = list(dict.fromkeys(keys))
    return [{"sheet": key} for key in distinct_keys[:MAX_OFFERED]]


def _lists_of_objects(name: str, cell: object) -> Iterator[str]:
    """Yield the key of each list of objects in a JSON cell, the deepest first."""
    if isinstance(cell, dict):
        for key, inner in cell.items():
            yield from _lists_of_objects(key, inner)
    elif isinstance(cell, list) and cell and isinstance(cell[0], dict):
        yield from _lists_of_objects(name, cell[0])
        yield name


def _options_in_prompt_readings(profile: Profile) -> Iterator[Keywords]:
    """Yield readings for prompts that list their own options, as "Which? (A) owl (B) bat" does.

    The marks "A" and "B" are then the choices that are scored.
    """
    for name, all_marks in product(profile.prose_columns(), OPTION_MARKS):
        column = profile[name]
        marks = _marks_used(column, all_marks)
        if not marks:
            continue
        prompt = templates.template_joining([name])
        if not str(column.first_cell).rstrip().endswith(":"):
            prompt += "\nAnswer:"
        answer_columns = [
            answer
            for answer in possible_answer_keys(profile)
            if values_without_parentheses(profile[answer]) <= set(marks)
        ]
        for answer in answer_columns[:MAX_OFFERED]:
            yield {"template": prompt, "choice": marks, "answer_column": answer}
        if not answer_columns:
            yield {"template": prompt, "choice": marks}


def _marks_used(prompts: Column, all_marks: str) -> list[str]:
    """List the marks with which prompts count their options, up to a gap: ["A", "B", "C"].

    The list is empty unless the prompts usually get as far as the second mark, "B" or "2".
    """
    marks = list(takewhile(lambda mark: mark in prompts.option_marks, all_marks))
    if len(marks) < 2 or prompts.option_marks[marks[1]] < USUALLY * prompts.filled_count:
        return []
    return marks


def _lettered_key_readings(profile: Profile) -> Iterator[Keywords]:
    """Yield readings whose options are the columns between the prompt and a column of letters.

    The letters are the answers: "A" is the first column after the prompt, and so on.
    """
    columns = profile.table.columns
    prompt = next((name for name in columns if profile[name].is_prose), None)
    if not prompt:
        return
    for answer in columns:
        letters = {value.upper() for value in profile[answer].values}
        between = columns[columns.index(prompt) + 1 : columns.index(answer)]
        letters_of_between = set(ascii_uppercase[: len(between)])
        if len(between) > 1 and letters and letters <= letters_of_between:
            yield {"choice_column": between, "answer_column": answer}


def _may_be_options(profile: Profile, columns: Sequence[str]) -> bool:
    """Tell whether all or none of these columns hold text, and another could be the prompt."""
    are_alike = len({profile[name].holds_text for name in columns}) == 1
    return are_alike and bool(profile.prose_columns(without=columns))


def _prompt_spec(profile: Profile, options: ChoiceOptions, choices: Choices) -> FileSpec:
    """Return the spec of a test's prompt and its context: the user's column, or else a guess."""
    given_columns = (*options.column, *options.prompt_column)
    if not given_columns:
        return _guessed_prompt_spec(profile, options, choices)
    if len(given_columns) > 1:
        raise InputError("A test has one prompt; name its `column`, or give a `template`.")
    context = find_context_column(profile, options, given_columns)
    return FileSpec(texts=given_columns, context=context)


def _guessed_prompt_spec(profile: Profile, options: ChoiceOptions, choices: Choices) -> FileSpec:
    """Find the prompt among the columns that have no role yet. Raise `Undecided` if in doubt."""
    in_use = [*choices.columns, choices.answer, options.group, options.context_column]
    unassigned = profile.columns(without=in_use)
    text_columns = [name for name in unassigned if profile[name].holds_text]
    prose_columns = [name for name in unassigned if profile[name].is_prose]
    candidates = _prompt_candidates(text_columns, prose_columns)
    if len(candidates) == 1:
        prompt = candidates[0]
        context = find_context_column(profile, options, [prompt])
        unread_prose = [name for name in prose_columns if name not in (prompt, context)]
        doubt = _doubt_about_prompt(profile, prompt, text_columns, unread_prose)
        if doubt is None:
            return FileSpec(texts=(prompt,), context=context)
    else:
        doubt = "no one column is plainly the prompt"
    readings = _prompt_readings(profile, choices, prose_columns, candidates)
    advice = "name it with `column`, or give a `template`"
    raise Undecided(f"In {profile.table.name}, {doubt}", readings, advice)


def _prompt_candidates(text_columns: list[str], prose_columns: list[str]) -> list[str]:
    """List the columns that may be the prompt. A name is surer evidence than the cells.

    Prefer a column named like a prompt or a question, then those named like a text, then any prose.
    """
    question_names = column_names.WHOLE_PROMPT + column_names.QUESTION
    if question := column_names.first_named(text_columns, question_names):
        return [question]
    return column_names.named(text_columns, column_names.TEXT) or prose_columns


def _doubt_about_prompt(
    profile: Profile, prompt: str, text_columns: list[str], unread_prose: list[str]
) -> str | None:
    """Return a reason to ask the user before a column is taken as the prompt, or None.

    The `prompt` was chosen among the `text_columns`. `unread_prose` lists the columns of prose that
    the model would not see.
    """
    if prompts_look_like_labels(profile, [prompt]):
        return f"the prompt in {prompt!r} has at most two values"
    only_prompt_is_named_text = column_names.named(text_columns, column_names.TEXT) == [prompt]
    if unread_prose and not only_prompt_is_named_text:
        return f"the prose in {quoted_names(unread_prose[:MAX_QUOTED])} would stay unread"
    return None


def _prompt_readings(
    profile: Profile, choices: Choices, prose: list[str], prompts: list[str]
) -> list[Keywords]:
    """List the likely ways to make the prompt from columns, the likeliest first.

    `prose` lists the columns of prose that have no role yet, and `prompts` the likeliest prompts.
    """
    has_one_question = len(prompts) == 1 and prompts[0] in prose
    question = prompts if has_one_question else []
    others = [name for name in prose if name not in question]
    passages = [name for name in others if column_names.fits(name, PASSAGE_NAMES)]
    guesses = [
        _without_explanations(profile, choices, others) + question,
        passages + question,  # only the prose with a name such as "article"
        question,
        others + question,  # all the prose
        *([name] for name in (*prose, *prompts)),  # each column alone
    ]
    return [_as_prompt(columns) for columns in guesses if columns]


def _without_explanations(profile: Profile, choices: Choices, prose: list[str]) -> list[str]:
    """Leave out the columns that seem to explain the answer.

    Such a column has a name like "rationale", or follows the answers and is not named as a passage.
    """
    order = profile.columns()
    # If the table has no column of answers, use the last option's column.
    answer_index = order.index(choices.answer or choices.columns[-1])

    def is_explanation(name: str) -> bool:
        if column_names.fits(name, column_names.EXPLANATION):
            return True
        follows_answer = order.index(name) >= answer_index
        return follows_answer and not column_names.fits(name, PASSAGE_NAMES)

    return [name for name in prose if not is_explanation(name)]


def _as_prompt(columns: Sequence[str]) -> Keywords:
    """Return the options that read these columns as the prompt."""
    if len(columns) == 1:
        return {"column": columns[0]}
    return {"template": templates.template_joining(columns)}
