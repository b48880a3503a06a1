"""Proposing ways to read a table whose column names do not say what is to be scored.

A "reading" is one proposal as options: {"column": "word", "context_column": "stem"}. An "opening"
is an unfinished sentence, such as "She poured the", and an "ending" completes it.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations, pairwise
from typing import NamedTuple

from inference.files import templates
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape, folded
from inference.files.layout import column_names
from inference.files.layout.profile import USUALLY, Column, Profile, Trait
from inference.files.options import TextOptions
from inference.files.targets import occurs_within

MAX_COMBINED = 3  # readings that combine columns, so that one of a single column is offered too
MAX_QUOTED = 4  # columns that a message names
MAX_SERIES = 2  # series of numbered columns that are offered
MAX_COMPARED_COLUMNS = 12  # columns that are compared with each other
MAX_COMPARED_CHARACTERS = 300  # of a cell
OPENING_CHARACTERS = 20  # the start of an opening, by which it is recognised in another column
MIN_SIMILARITY = 0.6  # between the words of two versions of a text
MIN_REGIONS = 3  # columns across which a sentence runs
MAX_TOPIC_LENGTH = 25  # a lowercase column whose cells are shorter on average holds topics
ANSWER_KEYS = {"0", "1", "yes", "no", "true", "false", "a", "b", "c", "d", "e"}
LATER_ELEMENT = re.compile(r"\.[1-9](\.|$)")  # of a list, as in "answers.1"
# The names of columns that are read before a text.
CONTEXT_NAMES = (*column_names.CONTEXT, *column_names.PROMPT, *column_names.PASSAGE)
# The names of columns that only identify or label a row.
IDENTIFIER_NAMES = (
    *column_names.ITEM,
    *column_names.CONDITION,
    *column_names.PARTICIPANT,
    *column_names.ID,
    *column_names.LABEL,
)


class _Columns(NamedTuple):
    """The names of the columns that a reading may use, in the table's order."""

    all: list[str]
    prose: list[str]  # those of phrases, sentences or chats
    filled_non_chat_prose: list[str]  # those of phrases or sentences that nearly every row fills
    single_word: list[str]  # those of single words, other than labels and ids

    def is_before(self, name: str, other: str) -> bool:
        return self.all.index(name) < self.all.index(other)


def which_text_error(profile: Profile, options: TextOptions, why: str) -> Undecided:
    """Return the `Undecided` that asks which column is the text, with the likeliest readings first.

    `why` is the reason for asking, as a clause of the message.
    """
    columns = _usable_columns(profile, options)
    readings = _ranked_readings(profile, options, columns)
    if options.column:
        # The user chose the column, so every reading that is offered must use it.
        chosen = options.column[0]
        readings = [reading for reading in readings if reading["column"] == chosen]
        if columns.prose:
            # The chosen column may hold target words, to be measured in another column's text.
            readings.append({"target_column": chosen, "column": columns.prose[0]})
        readings.append({"each_alone": True})  # or each of its cells is a text of its own
    return Undecided(f"In {profile.table.name}, {why}", readings, "name it with `column`")


def _usable_columns(profile: Profile, options: TextOptions) -> _Columns:
    """Sort the columns by what they hold. Leave out those that the user named for another role."""
    in_other_roles = set(options.named_columns) - set(options.column)
    names = profile.columns(without=in_other_roles)
    prose = [name for name in names if profile[name].is_prose]
    return _Columns(
        all=names,
        prose=prose,
        filled_non_chat_prose=_filled_non_chat_prose(profile, prose),
        single_word=word_columns(profile, names),
    )


def _ranked_readings(profile: Profile, options: TextOptions, columns: _Columns) -> list[Keywords]:
    """List the readings of one column and of several, the likeliest first."""
    single = _single_column_readings(profile, columns)
    if options.context_column or options.template:
        # The user chose the context, so only the text's column is left to choose. Drop any
        # `context_column=""`, which would switch that context off.
        return [{"column": reading["column"]} for reading in single]
    if options.prompt_column:  # the user chose the prompt, so only the reply's column is left
        return single

    combined = list(_combined_readings(profile, columns))
    with_context = list(_readings_with_context(profile, columns.filled_non_chat_prose))
    # The best two single-column readings rank above those with a context. If a combined reading
    # already scores several columns, only the best single-column reading does.
    scores_several = any(isinstance(reading["column"], list) for reading in combined)
    best_count = 1 if scores_several else 2
    best_single, other_single = single[:best_count], single[best_count:]
    return [*combined[:MAX_COMBINED], *best_single, *with_context, *other_single]


def word_columns(profile: Profile, columns: Sequence[str]) -> list[str]:
    """List the columns of single words that could be scored."""
    varied = [name for name in columns if profile[name].has_varied_words]
    return [name for name in varied if not column_names.fits(name, IDENTIFIER_NAMES)]


def as_context(columns: Sequence[str]) -> Keywords:
    """Return the options that make these columns the context. Several need a template."""
    if len(columns) == 1:
        return {"context_column": columns[0]}
    return {"template": templates.template_joining(columns)}


def version_columns(profile: Profile, columns: Sequence[str]) -> list[str]:
    """Find columns whose first cells look like versions of one text.

    Return the first column that has any versions, followed by those versions.
    """
    words_by_column = {
        name: str(profile[name].first_cell)[:MAX_COMPARED_CHARACTERS].split()
        for name in columns[:MAX_COMPARED_COLUMNS]
    }
    pairs = [
        (left, right)
        for left, right in combinations(words_by_column, 2)
        if _are_versions(words_by_column[left], words_by_column[right])
    ]
    if not pairs:
        return []
    first, _ = pairs[0]
    return [first] + [right for left, right in pairs if left == first]


def _are_versions(words: list[str], other_words: list[str]) -> bool:
    """Tell whether two texts are similar but differ, as "The owl hunts" and "The owl hunt" do.

    A text that only goes on from the other is no version of it.
    """
    differ = any(word != other for word, other in zip(words, other_words, strict=False))
    return differ and SequenceMatcher(None, words, other_words).ratio() >= MIN_SIMILARITY


def could_be_reply(profile: Profile, name: str) -> bool:
    """Tell whether a column could hold replies, and not just answer keys such as "B" or "yes"."""
    column = profile[name]
    if column.has_turns:
        return True
    values = {value.casefold() for value in column.values}
    are_letters = len(values) > 1 and all(len(value) == 1 for value in values)
    if values <= ANSWER_KEYS or are_letters:
        return False
    return not isinstance(column.first_cell, dict | list)


def sentence_parts(profile: Profile, columns: list[str]) -> list[str]:
    """Find neighbouring columns that a sentence runs across: "The owl", "hunts", "at night."."""
    longest = max(_sentence_runs(profile, columns), key=len, default=[])
    if len(longest) < MIN_REGIONS:
        return []
    last = profile[longest[-1]]
    # Single words with no full stop are more likely alternative endings than consecutive parts.
    may_be_alternatives = last.is_unfinished and not last.is_prose
    return [] if may_be_alternatives else longest


def _sentence_runs(profile: Profile, columns: list[str]) -> Iterator[list[str]]:
    """Yield each run of columns in which the first starts a sentence and the others go on."""
    run: list[str] = []
    for name in columns:
        column = profile[name]
        if not column.filled_count:
            continue  # an empty column does not end a run
        goes_on = column.holds_text and column.starts_lowercase
        if run and profile[run[-1]].is_unfinished and goes_on:
            run.append(name)
            continue
        if run:
            yield run
        opens = column.holds_text and column.is_unfinished and not column.starts_lowercase
        run = [name] if opens else []
    if run:
        yield run


def _single_column_readings(profile: Profile, columns: _Columns) -> list[Keywords]:
    """List a reading for each column of text, the likeliest first."""
    texts = [name for name in columns.all if profile[name].holds_text]
    named_like_text = column_names.named(texts, column_names.TEXT)
    likeliest_first = dict.fromkeys(
        [*named_like_text, *columns.prose, *columns.single_word, *texts]
    )
    return [_single_column_reading(profile, name) for name in likeliest_first]


def _single_column_reading(profile: Profile, name: str) -> Keywords:
    """Return the options that score one column without a context."""
    reading: Keywords = {"column": name}
    if folded(name) in profile.table.repeated_names:  # only its number tells which is meant
        numbered = profile.table.names_by_number.items()
        reading["column"] = next(str(number) for number, column in numbered if column == name)
    if column_names.named(profile.columns(without=[name]), column_names.CONTEXT):
        reading["context_column"] = ""  # or else a column such as "context" would be found
    return reading


def _combined_readings(profile: Profile, columns: _Columns) -> Iterator[Keywords]:
    """Yield the readings that use several columns, the likeliest first. One may come twice."""
    replies = list(_reply_readings(profile, columns))
    targets = list(_target_readings(profile, columns))

    # A chat's reply, unless it is a single word.
    yield from (reading for reading in replies if reading["column"] not in columns.single_word)
    # One sentence that runs across columns.
    if regions := sentence_parts(profile, columns.all):
        yield {"column": regions, "each_alone": False}
    # A target in a sentence that is cut short or has a blank. It could be mistaken for an ending.
    yield from (reading for reading in targets if _is_incomplete(profile[reading["column"]]))
    # An ending after its opening.
    yield from _ending_readings(profile, columns)
    # A chat's reply of a single word.
    yield from (reading for reading in replies if reading["column"] in columns.single_word)
    # Versions of one text, each scored alone.
    if versions := version_columns(profile, columns.filled_non_chat_prose):
        yield {"column": versions}
    # A target in any sentence.
    yield from targets
    # Numbered columns that make up one text, such as the sentences of a passage.
    for series in column_names.numbered_series(columns.prose)[:MAX_SERIES]:
        if not version_columns(profile, series):
            yield {"column": series, "each_alone": False}
    # The last column of prose, after columns with names such as "passage" and "question".
    yield from _last_after_named_contexts(profile, columns.filled_non_chat_prose)


def _last_after_named_contexts(profile: Profile, columns: list[str]) -> Iterator[Keywords]:
    """Yield the reading that scores the last column, if all the others are named like a context."""
    others = columns[:-1]
    if others and all(column_names.fits(name, CONTEXT_NAMES) for name in others):
        yield from _last_after_the_others(profile, columns)


def _is_incomplete(column: Column) -> bool:
    return column.is_unfinished or column.has_cloze_blanks


def _readings_with_context(profile: Profile, prose: list[str]) -> Iterator[Keywords]:
    """Yield readings that score one column of prose with others as its context, by their order."""
    if len(prose) < 2:
        return
    first, second, *rest = prose
    yield from _last_after_the_others(profile, [first, second])
    if rest:
        yield from _last_after_the_others(profile, prose)
    elif profile[first].character_count < profile[second].character_count:
        # The shorter one may be a summary, which is scored after its source.
        yield from _last_after_the_others(profile, [second, first])


def _last_after_the_others(profile: Profile, columns: list[str]) -> Iterator[Keywords]:
    """Yield the reading that scores the last column with the others as its context.

    Yield nothing if, judging by the first cells, the text already starts with the last context
    cell. The model would read that cell twice.
    """
    *context_columns, text_column = columns
    text = str(profile[text_column].first_cell)
    last_context_cell = str(profile[context_columns[-1]].first_cell)
    if not text.startswith(last_context_cell):
        yield {"column": text_column, **as_context(context_columns)}


def _filled_non_chat_prose(profile: Profile, prose: list[str]) -> list[str]:
    """Keep the columns of prose that are not conversations, and that nearly every row has."""
    plain = [name for name in prose if not profile[name].has_turns]
    fullest = max((profile[name].filled_count for name in plain), default=0)
    well_filled = [name for name in plain if profile[name].filled_count >= USUALLY * fullest]
    return well_filled[:MAX_COMPARED_COLUMNS]


def _reply_readings(profile: Profile, columns: _Columns) -> Iterator[Keywords]:
    """Yield readings that take one column as a chat's reply, and others as its prompt.

    For example, "output" may be the reply to "question".
    """
    # Of a list such as "answers", only the first element is offered.
    names = [name for name in columns.all if not LATER_ELEMENT.search(name)]
    prose = [name for name in columns.prose if name in names]
    replies = [
        name
        for name in names
        if _any_part_fits(name, column_names.REPLY) and could_be_reply(profile, name)
    ]
    replies.sort(key=lambda name: not profile[name].is_prose)  # prose first
    prompts = _likely_prompts(profile, [name for name in names if name not in replies])
    has_question = any(not column_names.fits(name, column_names.CONTEXT) for name in prompts)
    if not has_question:  # a context alone asks for no reply
        return
    for reply in replies:
        earlier = [name for name in prose if columns.is_before(name, reply)]
        passages = [
            name
            for name in earlier
            if name not in (*replies, *prompts) and not column_names.fits(name, column_names.SYSTEM)
        ]
        # Other prose before the reply, such as an article, may be a part of its prompt.
        yield {"column": reply, "prompt_column": [*passages, *prompts]}
        if passages:
            yield {"column": reply, "prompt_column": prompts}


def _likely_prompts(profile: Profile, columns: list[str]) -> list[str]:
    """List the columns that are named like a part of a prompt, and hold text or chat turns.

    They are sorted as the model reads them, which is the order of `column_names.PROMPT`.
    """
    named_like_prompt: list[str] = []
    for pattern in column_names.PROMPT:
        named_like_prompt += [name for name in columns if _any_part_fits(name, (pattern,))]
    distinct = dict.fromkeys(named_like_prompt)  # a name may fit several patterns
    return [name for name in distinct if profile[name].holds_text or profile[name].has_turns]


def _any_part_fits(name: str, patterns: column_names.Names) -> bool:
    """Tell whether any dotted part of a name, such as "answers.0.text", fits the patterns."""
    return any(column_names.fits(part, patterns) for part in name.split("."))


def _target_readings(profile: Profile, columns: _Columns) -> Iterator[Keywords]:
    """Yield readings that take a word column as the target in a sentence, or in its blank."""
    for sentence_column in columns.filled_non_chat_prose:
        has_blanks = profile[sentence_column].has_cloze_blanks
        for word_column in columns.single_word[:MAX_COMPARED_COLUMNS]:
            if has_blanks or _usually_occurs_in(profile, word_column, sentence_column):
                yield {"column": sentence_column, "target_column": word_column}


def _usually_occurs_in(profile: Profile, word_column: str, sentence_column: str) -> bool:
    """Tell whether a row's word usually occurs in that row's sentence."""
    if not occurs_within(profile[word_column].first_cell, profile[sentence_column].first_cell):
        return False  # judging by the first cells saves a pass over the table
    return profile.share_of_rows(occurs_within, word_column, sentence_column) > USUALLY


def _ending_readings(profile: Profile, columns: _Columns) -> Iterator[Keywords]:
    """Yield readings that score an ending, such as "tea", after an opening: "She poured the"."""
    opening_columns = [
        name for name in columns.filled_non_chat_prose if _holds_openings(profile[name])
    ]
    if not opening_columns:
        return
    opening_column = _likeliest_opening_column(
        profile, columns.filled_non_chat_prose, opening_columns
    )
    context_columns = _context_of_opening(profile, columns, opening_columns, opening_column)
    ending_columns = _likely_endings(profile, columns, opening_column, context_columns)
    if not ending_columns:
        return
    after_opening = as_context([*context_columns, opening_column])
    likeliest, *others = ending_columns
    yield {"column": likeliest, **after_opening}
    # Offer to score comparable endings together: all of them finish the sentence, or none does.
    is_unfinished = profile[likeliest].is_unfinished
    comparable = [name for name in others if profile[name].is_unfinished == is_unfinished]
    if comparable:
        yield {"column": [likeliest, *comparable], **after_opening}
    if others:
        second_likeliest = others[0]
        yield {"column": second_likeliest, **after_opening}


def _holds_openings(column: Column) -> bool:
    """Tell whether a column holds the beginnings of sentences, and not names or topics."""
    is_short_on_average = column.character_count < MAX_TOPIC_LENGTH * column.filled_count
    are_topics = column.starts_lowercase and is_short_on_average
    are_names = all(value.istitle() or value.isupper() for value in column.values)
    if (are_topics or are_names) and not column_names.fits(column.name, column_names.CONTEXT):
        return False
    return column.is_unfinished and not column.count(Trait.HAS_CLOZE_BLANK)


def _likeliest_opening_column(
    profile: Profile, prose_columns: list[str], opening_columns: list[str]
) -> str:
    """Choose among the columns that hold the beginnings of sentences, such as "She poured the".

    Prefer a column that is named like a context, and then one that the next column of prose
    continues in lower case.
    """
    if named := column_names.first_named(opening_columns, column_names.CONTEXT):
        return named
    for name, following in pairwise(prose_columns):
        if name in opening_columns and profile[following].starts_lowercase:
            return name
    return opening_columns[0]


def _context_of_opening(
    profile: Profile, columns: _Columns, opening_columns: list[str], opening_column: str
) -> list[str]:
    """List the earlier columns of prose that can be the context of `opening_column`.

    An opening is an unfinished sentence, such as "She poured the". The other `opening_columns` are
    left out unless they are named like a context. So are columns that quote this opening's start.
    """
    opening_start = str(profile[opening_column].first_cell)[:OPENING_CHARACTERS]
    context = []
    for name in columns.filled_non_chat_prose:
        is_earlier = columns.is_before(name, opening_column)
        is_another_opening = name in opening_columns and not column_names.fits(name, CONTEXT_NAMES)
        repeats_the_opening = opening_start in str(profile[name].first_cell)
        if is_earlier and not is_another_opening and not repeats_the_opening:
            context.append(name)
    return context


def _likely_endings(
    profile: Profile, columns: _Columns, opening_column: str, context_columns: list[str]
) -> list[str]:
    """List the columns that may complete the sentences in `opening_column`, the likeliest first.

    Columns that are named like a text or a continuation come first, then those after the opening.
    """
    lowercase_prose = [
        name for name in columns.filled_non_chat_prose if profile[name].starts_lowercase
    ]
    # A phrase that ends in the same word as the opening only repeats or rewords the opening.
    last_word = _last_word(profile[opening_column])
    ending_phrases = [name for name in lowercase_prose if _last_word(profile[name]) != last_word]
    possible = {*columns.single_word, *ending_phrases} - set(context_columns)
    endings = [name for name in columns.all if name in possible]
    if not endings:
        # `columns.single_word` leaves out columns that look like labels, so try those too.
        endings = [name for name in columns.all if profile[name].shape == Shape.WORD]

    def sort_key(name: str) -> tuple[bool, bool]:
        """Sort the usual names first, and then the columns that come after the opening."""
        has_usual_name = column_names.fits(name, (*column_names.TEXT, *column_names.CONTINUATION))
        is_before_opening = columns.is_before(name, opening_column)
        return not has_usual_name, is_before_opening  # False sorts first

    return sorted(endings, key=sort_key)


def _last_word(column: Column) -> str:
    """Return the last word of a column's first filled cell."""
    return str(column.first_cell).split()[-1]
