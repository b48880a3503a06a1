"""Deciding the roles of the columns in a table of texts.

Each `_check_` function raises an error if the cells contradict the reading so far. Most raise
`Undecided`, which has the user choose among ways to read the table.
"""

import re

from inference.errors import InputError
from inference.files.ambiguity import Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import (
    could_be_reply,
    sentence_parts,
    which_text_error,
    word_columns,
)
from inference.files.layout.contexts import (
    are_replies,
    chat_of,
    find_context_column,
    named_contexts,
)
from inference.files.layout.pairs import named_sides
from inference.files.layout.plain_text import plain_spec
from inference.files.layout.profile import Profile, Trait
from inference.files.layout.replies import find_reply_column, replies_spec
from inference.files.layout.target_columns import check_no_likely_target_column, target_of
from inference.files.layout.word_rows import how_rows_join
from inference.files.options import TextOptions
from inference.files.spec import FileSpec, quoted_names

MAX_OFFERED_CONTEXTS = 3
MIN_TAG_SHARE = 0.01  # of a column's words, from which markers such as <EOS> are refused
MIN_SAME_LETTERS_SHARE = 0.9  # of the rows, from which two columns hold the same words


def texts_spec(profile: Profile, options: TextOptions, has_shared_context: bool) -> FileSpec:
    """Find the columns of the text, its context and its target, and whether rows are joined.

    `has_shared_context` tells whether the user gave one context for all the rows.
    """
    if profile.table.is_plain_text:
        return plain_spec(profile, options)
    text_columns = options.column
    if not text_columns:
        _check_no_pairs(profile, options)
        named_like_text = _columns_named_like_text(profile, options)
        if reply := find_reply_column(profile, options, named_like_text):
            return replies_spec(profile, options, reply)
        text_columns = (_one_text_column(profile, options, named_like_text),)
    if are_replies(profile, options, text_columns):
        return FileSpec(texts=text_columns, chat=chat_of(profile, options, text_columns))
    return _spec_without_chat(profile, options, text_columns, has_shared_context)


def _spec_without_chat(
    profile: Profile, options: TextOptions, text_columns: tuple[str, ...], has_shared_context: bool
) -> FileSpec:
    """Decide how to read these text columns: their context, their target, and whether rows join.

    A target is the part of a text that is measured. Raise `Undecided` if the cells suggest another
    reading. `has_shared_context` tells whether the user gave one context for all the rows.
    """
    context_column = find_context_column(profile, options, text_columns)
    # Several columns that are not each scored alone are the regions of one sentence.
    if len(text_columns) > 1 and options.each_alone is False:
        return FileSpec(
            texts=text_columns,
            are_regions=True,
            context=context_column,
            context_template=options.template,
        )
    # Otherwise, several columns are versions of one text, and only the first is examined.
    text_column = text_columns[0]
    has_versions = len(text_columns) > 1
    target = target_of(profile, options, text_column)
    joined = None
    if not target and not has_versions:
        joined = how_rows_join(profile, options, text_column, context_column)

    is_column_guessed = not options.column
    if joined:
        _check_no_markup(profile, options, text_column)
    is_each_cell_a_text = not target and not joined
    if is_each_cell_a_text:
        has_any_context = context_column or options.template or has_shared_context
        if not has_any_context and not has_versions:
            _check_words_need_no_context(profile, options, text_column)
        if is_column_guessed:
            _check_no_other_text(profile, options, text_column, context_column)
    if is_column_guessed:
        _check_no_punctuated_copy(profile, text_column)
    may_have_targets = options.target_column is None  # "" means that the user ruled them out
    if is_each_cell_a_text and may_have_targets:
        check_no_likely_target_column(profile, text_column)
    return FileSpec(
        texts=text_columns,
        context=context_column,
        context_template=options.template,
        target=target,
        joined=joined,
    )


def _check_no_markup(profile: Profile, options: TextOptions, text_column: str) -> None:
    """Refuse words such as "end.<EOS>", whose markers would be scored as text."""
    if profile[text_column].share(Trait.HAS_TAG) >= MIN_TAG_SHARE and not options.verbatim:
        raise InputError(
            f"In {profile.table.name}, words in {text_column!r} hold a marker such as <EOS>; "
            "remove the markers, or score them as text with `verbatim=True`."
        )


def _check_no_pairs(profile: Profile, options: TextOptions) -> None:
    """Raise `Undecided` if the table holds pairs, such as "good" and "bad".

    Preference pairs ("chosen" and "rejected") always raise. Other pairs raise only if no column is
    named like a text, which would be scored instead.
    """
    sides = named_sides(profile)
    if len(sides) < 2:
        return
    good, bad = sides["good"], sides["bad"]
    are_preferences = column_names.fits(good, column_names.PREFERENCE)
    if not are_preferences and _columns_named_like_text(profile, options):
        return
    raise Undecided(
        f"{profile.table.name} holds pairs, in {good!r} and {bad!r}, which you can compare with "
        "the command pairs or the method score_pairs",
        [{"column": [good, bad]}, {"column": good}, {"column": bad}],
        "or name one with `column`",
    )


def _columns_named_like_text(profile: Profile, options: TextOptions) -> list[str]:
    """List the columns with a usual name for a text, leaving out those that hold ids or labels.

    If there are none but there is a context, list those named like a continuation.
    """
    unassigned = profile.columns_without_role(options)
    if names := _without_region_labels(_texts_by_name(profile, unassigned)):
        return names
    has_context = options.context_column or options.template or named_contexts(profile, options)
    if not has_context:
        return []
    continuations = column_names.named(unassigned, column_names.CONTINUATION)
    return [name for name in continuations if could_be_reply(profile, name)]


def _texts_by_name(profile: Profile, columns: list[str]) -> list[str]:
    """List the columns that have a name such as "text", and hold text.

    One that holds numbers probably has ids, so it counts only if the table has no text at all.
    """
    names = column_names.named(columns, column_names.TEXT)
    holding_text = [name for name in names if profile[name].holds_text]
    table_has_text = holding_text or profile.prose_columns() or word_columns(profile, columns)
    return holding_text if table_has_text else names


def _without_region_labels(text_columns: list[str]) -> list[str]:
    """Drop the column "region" if exactly one other column could be the text.

    Beside such a column, "region" holds labels such as "verb".
    """
    others = [
        name for name in text_columns if not column_names.fits(name, column_names.PLAIN_REGION)
    ]
    return others if len(text_columns) == 2 and others else text_columns


def _one_text_column(profile: Profile, options: TextOptions, named_like_text: list[str]) -> str:
    """Choose the text column: the one that is named like a text, or else the only one of prose.

    If several are named like a text and just one of those holds single words, choose that one.
    Otherwise raise `Undecided`, or refuse a table that has no readable row.
    """
    single_word_columns = [name for name in named_like_text if profile[name].shape == Shape.WORD]
    if len(named_like_text) > 1 and len(single_word_columns) == 1:
        # Given "word" and "sentence", score the words: "sentence" probably says where each belongs.
        return single_word_columns[0]
    if len(named_like_text) == 1:
        return named_like_text[0]
    prose_columns = profile.prose_columns(without=options.named_columns)
    if len(prose_columns) == 1 and not named_like_text:
        return prose_columns[0]
    if not any(profile[name].filled_count for name in profile.table.columns):
        first_row = next(profile.table.rows())
        cause = first_row.error or "It is empty."
        raise InputError(
            f"No row of {profile.table.name} can be read. Row {first_row.number}: {cause}"
        )
    raise which_text_error(profile, options, "no one column is plainly the text")


def _check_words_need_no_context(profile: Profile, options: TextOptions, text_column: str) -> None:
    """Raise `Undecided` if single words would be scored alone while another column holds prose."""
    if options.each_alone or options.context_column is not None:
        return  # the user has said that they stand alone
    prose = profile.prose_columns(without=[text_column])
    if prose and profile[text_column].shape == Shape.WORD:
        why = f"the words in {text_column!r} would be scored alone, though {prose[0]!r} holds prose"
        raise which_text_error(profile, options, why)


def _check_no_other_text(
    profile: Profile, options: TextOptions, text_column: str, context_column: str | None
) -> None:
    """Raise `Undecided` if another column could be the text, or may hold the rest of the text."""
    others = profile.columns(without=[text_column, context_column, *options.named_columns])
    for rival in column_names.named(others, column_names.TEXT):
        if profile[rival].is_prose:
            why = f"the text could be {text_column!r} or {rival!r}"
            raise which_text_error(profile, options, why)
    # A column such as "completion" is expected to hold only the end of a text.
    is_named_like_a_continuation = column_names.fits(text_column, column_names.CONTINUATION)
    if profile[text_column].is_prose and not is_named_like_a_continuation:
        _check_is_whole_text(profile, options, text_column, context_column)


def _check_is_whole_text(
    profile: Profile, options: TextOptions, text_column: str, context_column: str | None
) -> None:
    """Raise `Undecided` if the text's column may hold only part of each sentence, or a prompt."""
    text_and_other_columns = profile.columns(without=[context_column, *options.named_columns])
    other_columns = profile.columns(without=[text_column, context_column, *options.named_columns])
    part_columns = sentence_parts(profile, text_and_other_columns)
    if text_column in part_columns:
        why = f"each sentence may run across {quoted_names(part_columns)}"
        raise which_text_error(profile, options, why)
    single_word_columns = word_columns(profile, other_columns)
    _check_nothing_follows(profile, options, text_column, single_word_columns)
    if context_column or options.template:
        return  # what comes before the text is settled
    _check_nothing_precedes(profile, options, text_column, single_word_columns)
    prompt_patterns = (*column_names.CONTEXT, *column_names.PROMPT)
    is_named_like_a_prompt = column_names.fits(text_column, prompt_patterns)
    possible_replies = single_word_columns or column_names.named(other_columns, column_names.REPLY)
    if is_named_like_a_prompt and possible_replies:
        why = f"the only prose, in {text_column!r}, is named like a prompt"
        raise which_text_error(profile, options, why)


def _check_nothing_follows(
    profile: Profile, options: TextOptions, text_column: str, single_word_columns: list[str]
) -> None:
    """Raise `Undecided` if one of the `single_word_columns` may complete the text.

    For example, "tea" may complete "She poured the" or "She poured the ___.".
    """
    ending_columns = []
    if profile[text_column].has_cloze_blanks:
        ending_columns = single_word_columns
    elif profile[text_column].is_unfinished:
        ending_columns = [name for name in single_word_columns if profile[name].starts_lowercase]
    if ending_columns:
        why = f"the words in {ending_columns[0]!r} may complete {text_column!r}"
        raise which_text_error(profile, options, why)


def _check_nothing_precedes(
    profile: Profile, options: TextOptions, text_column: str, single_word_columns: list[str]
) -> None:
    """Raise `Undecided` if another column may be the text's context, or its sentence's start.

    For example, the text "hunts at night." may go on from "The owl".
    """
    prose = profile.prose_columns(without=[text_column])
    contexts = column_names.named(prose, column_names.PERHAPS_CONTEXT)
    if contexts and options.context_column is None:
        why = f"In {profile.table.name}, {contexts[0]!r} may be the context of {text_column!r}"
        readings = [{"context_column": name} for name in contexts[:MAX_OFFERED_CONTEXTS]]
        readings.append({"context_column": ""})  # no context
        raise Undecided(why, readings, "give `context_column`")
    start_columns = [
        name for name in (*single_word_columns, *prose) if not profile[name].starts_lowercase
    ]
    if profile[text_column].starts_lowercase and start_columns:
        why = f"the texts in {text_column!r} may go on from {start_columns[0]!r}"
        raise which_text_error(profile, options, why)


def _check_no_punctuated_copy(profile: Profile, text_column: str) -> None:
    """Raise `Undecided` if a column such as "word_with_punct" has the same words, punctuated."""
    column = profile[text_column]
    sentence_end_count = column.count(Trait.ENDS_SENTENCE)
    for name in profile.columns(without=[text_column]):
        other = profile[name]
        has_more_sentence_ends = other.count(Trait.ENDS_SENTENCE) > sentence_end_count
        is_same_kind = other.holds_text and other.shape == column.shape
        if not has_more_sentence_ends or not is_same_kind:
            continue
        if not _have_same_letters(column.first_cell, other.first_cell):
            continue  # judging by the first cells saves a pass over the table
        if profile.share_of_rows(_have_same_letters, text_column, name) > MIN_SAME_LETTERS_SHARE:
            why = f"In {profile.table.name}, the text could be {name!r} or {text_column!r}"
            readings = [{"column": name}, {"column": text_column}]
            raise Undecided(why, readings, "name it with `column`")


def _have_same_letters(cell: object, other: object) -> bool:
    return re.sub(r"\W", "", str(cell)).casefold() == re.sub(r"\W", "", str(other)).casefold()
