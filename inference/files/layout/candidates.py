"""Proposing ways to read a table whose column names do not say what is to be scored.

A "reading", or "fork", is one proposal as options: {"column": "word", "context_column": "stem"}.
`free` lists the columns that have no other role yet. Among those, `prose` lists the columns of
phrases, sentences or chats, and `words` those of single words.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations, pairwise

from inference.files import templates
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.profile import USUALLY, Column, Profile, Trait
from inference.files.options import TextOptions
from inference.files.targets import is_target_of

MAX_COMBINED = 3  # readings that combine columns, so that one of a single column is offered too
MAX_COMPARED = 12  # columns that are compared with each other
MAX_COMPARED_CHARACTERS = 300  # of a cell
MIN_SIMILARITY = 0.6  # between the words of two versions of a text
MIN_REGIONS = 3  # columns across which a sentence runs
MAX_TOPIC_LENGTH = 25  # a lowercase column whose cells are shorter on average holds topics
ANSWER_KEYS = {"0", "1", "yes", "no", "true", "false", "a", "b", "c", "d", "e"}
LATER_ELEMENT = re.compile(r"\.[1-9](\.|$)")  # of a list, as in "answers.1"
# The names of columns that are read before a text, and of those that only identify a row.
CONTEXT_NAMES = (*column_names.CONTEXT, *column_names.PROMPT, *column_names.PASSAGE)
KEY_NAMES = (
    *column_names.ITEM,
    *column_names.CONDITION,
    *column_names.PARTICIPANT,
    *column_names.ID,
    *column_names.LABEL,
)


def which_text(profile: Profile, options: TextOptions, why: str) -> Undecided:
    """Return the `Undecided` that asks which column is the text, with the likeliest forks first.

    `why` is the reason for asking, as a clause of the message.
    """
    in_other_roles = set(options.named_columns) - set(options.column)
    free = profile.columns(without=in_other_roles)
    prose = [name for name in free if profile[name].is_prose]
    words = word_columns(profile, free)
    has_context = options.context_column or options.template

    combined: list[Keywords] = []
    in_sequence: list[Keywords] = []
    if not (has_context or options.prompt_column):
        combined = list(_combined_readings(profile, free, prose, words))
        in_sequence = list(_sequence_readings(profile, _plain_prose(profile, prose)))

    texts = [name for name in free if profile[name].holds_text]
    named_like_text = column_names.named(texts, column_names.TEXT)
    likeliest_first = dict.fromkeys([*named_like_text, *prose, *words, *texts])
    single = [_single_column_reading(profile, name) for name in likeliest_first]
    if has_context:  # keep the user's context, which `context_column=""` would switch off
        single = [{"column": reading["column"]} for reading in single]

    # A reading of several versions scores each column too, so fewer single ones go early.
    has_versions = any(isinstance(reading["column"], list) for reading in combined)
    early_count = 1 if has_versions else 2
    forks = [*combined[:MAX_COMBINED], *single[:early_count], *in_sequence, *single[early_count:]]
    # The user chose the column, so offer only the readings that score it: after another column, as
    # a target, or alone.
    if options.column:
        chosen = options.column[0]
        forks = [fork for fork in forks if fork["column"] == chosen]
        if prose:
            forks.append({"target_column": chosen, "column": prose[0]})
        forks.append({"each_alone": True})
    return Undecided(f"In {profile.table.name}, {why}", forks, "name it with `column`")


def word_columns(profile: Profile, columns: Sequence[str]) -> list[str]:
    """List the columns of single words that could be scored."""
    varied = [name for name in columns if profile[name].has_varied_words]
    return [name for name in varied if not column_names.fits(name, KEY_NAMES)]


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
        for name in columns[:MAX_COMPARED]
    }
    pairs = [
        (left, right)
        for left, right in combinations(words_by_column, 2)
        if _are_versions(words_by_column[left], words_by_column[right])
    ]
    if not pairs:
        return []
    first = pairs[0][0]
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


def sentence_parts(profile: Profile, free: list[str]) -> list[str]:
    """Find neighbouring columns that a sentence runs across: "The owl", "hunts", "at night."."""
    # A run starts at a capitalised, unfinished column, and grows while the next is in lower case.
    runs: list[list[str]] = [[]]
    for name in free:
        column = profile[name]
        run = runs[-1]
        is_run_unfinished = run and profile[run[-1]].is_unfinished
        if is_run_unfinished and column.holds_text and column.starts_lowercase:
            run.append(name)
        elif column.filled_count:  # an empty column does not end a run
            starts_a_sentence = (
                column.holds_text and column.is_unfinished and not column.starts_lowercase
            )
            runs.append([name] if starts_a_sentence else [])
    longest = max(runs, key=len)
    if len(longest) < MIN_REGIONS:
        return []
    last = profile[longest[-1]]
    if last.is_unfinished and not last.is_prose:
        return []  # words that do not end the sentence are rather its alternative endings
    return longest


def _single_column_reading(profile: Profile, name: str) -> Keywords:
    """Return the options that score one column without a context."""
    reading: Keywords = {"column": name}
    if f"{name} (2)" in profile.table.columns:  # two columns have this name, so use its number
        numbered = profile.table.names_by_number.items()
        reading["column"] = next(str(number) for number, column in numbered if column == name)
    if column_names.named(profile.columns(without=[name]), column_names.CONTEXT):
        reading["context_column"] = ""  # or else a column such as "context" would be found
    return reading


def _combined_readings(
    profile: Profile, free: list[str], prose: list[str], words: list[str]
) -> Iterator[Keywords]:
    """Yield the readings that use several columns, the likeliest first.

    `free`, `prose` and `words` all hold names of columns. A reading may be yielded twice.
    """
    plain = _plain_prose(profile, prose)
    reply_readings = list(_reply_readings(profile, free, prose))
    # A reply of one word is less likely, so those readings come further down.
    yield from (reading for reading in reply_readings if reading["column"] not in words)
    if regions := sentence_parts(profile, free):
        yield {"column": regions, "each_alone": False}  # joined into one sentence
    target_readings = list(_target_readings(profile, plain, words))
    # A word that is in an incomplete sentence, or fits its blank, is likelier a target than an
    # ending, so these readings go before the endings.
    yield from (
        reading for reading in target_readings if _is_incomplete(profile[reading["column"]])
    )
    yield from _ending_readings(profile, free, plain, words)
    yield from (reading for reading in reply_readings if reading["column"] in words)
    if versions := version_columns(profile, plain):
        yield {"column": versions}  # each scored alone
    yield from target_readings
    for series in column_names.numbered_series(prose)[:2]:  # such as the sentences of a passage
        if not version_columns(profile, series):
            yield {"column": series, "each_alone": False}
    # Columns such as "passage" and "question" may be the context of the last one.
    if len(plain) > 1 and all(column_names.fits(name, CONTEXT_NAMES) for name in plain[:-1]):
        yield from _last_after_the_others(profile, plain)


def _is_incomplete(column: Column) -> bool:
    return column.is_unfinished or column.has_blanks


def _sequence_readings(profile: Profile, prose: list[str]) -> Iterator[Keywords]:
    """Yield readings that score one column of prose with others as its context, by their order."""
    if len(prose) > 2:  # the second after the first
        yield from _last_after_the_others(profile, prose[:2])
    if len(prose) > 1:  # the last after all the others
        yield from _last_after_the_others(profile, prose)
    if len(prose) == 2 and profile[prose[1]].character_count > profile[prose[0]].character_count:
        # A summary may stand before its source.
        yield from _last_after_the_others(profile, prose[::-1])


def _last_after_the_others(profile: Profile, columns: list[str]) -> Iterator[Keywords]:
    """Yield the reading that scores the last column with the others as its context.

    Yield nothing if the last column's first cell already starts with that of the column before it.
    """
    *context, text = columns
    if not str(profile[text].first_cell).startswith(str(profile[context[-1]].first_cell)):
        yield {"column": text, **as_context(context)}


def _plain_prose(profile: Profile, prose: list[str]) -> list[str]:
    """Keep the columns of prose that are not conversations, and that nearly every row has."""
    plain = [name for name in prose if not profile[name].has_turns]
    fullest = max((profile[name].filled_count for name in plain), default=0)
    well_filled = [name for name in plain if profile[name].filled_count >= USUALLY * fullest]
    return well_filled[:MAX_COMPARED]


def _reply_readings(profile: Profile, free: list[str], prose: list[str]) -> Iterator[Keywords]:
    """Yield readings of a column such as "output" as a chat's reply to one such as "question"."""
    # Of a list such as "answers", only the first element is offered.
    free = [name for name in free if not LATER_ELEMENT.search(name)]
    prose = [name for name in prose if name in free]
    replies = [
        name
        for name in free
        if _any_step_fits(name, column_names.REPLY) and could_be_reply(profile, name)
    ]
    replies.sort(key=lambda name: not profile[name].is_prose)  # prose first
    prompts = _likely_prompts(profile, [name for name in free if name not in replies])
    if all(column_names.fits(name, column_names.CONTEXT) for name in prompts):
        return  # there is no prompt, or only a context, which is no question
    for reply in replies:
        earlier = [name for name in prose if free.index(name) < free.index(reply)]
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
    """List the columns of text or turns that are named like a prompt, in reading order."""
    prompts: list[str] = []
    for pattern in column_names.PROMPT:
        prompts += [name for name in columns if _any_step_fits(name, (pattern,))]
    return [
        name
        for name in dict.fromkeys(prompts)
        if profile[name].holds_text or profile[name].has_turns
    ]


def _any_step_fits(name: str, patterns: column_names.Names) -> bool:
    """Tell whether any dotted part of a name, such as "answers.0.text", fits the patterns."""
    return any(column_names.fits(step, patterns) for step in name.split("."))


def _target_readings(profile: Profile, prose: list[str], words: list[str]) -> Iterator[Keywords]:
    """Yield readings that take a word column as the target in a sentence, or in its blank."""
    for sentence in prose[:MAX_COMPARED]:
        for word in words[:MAX_COMPARED]:
            if profile[sentence].has_blanks or _stands_in(profile, word, sentence):
                yield {"column": sentence, "target_column": word}


def _stands_in(profile: Profile, word: str, sentence: str) -> bool:
    """Tell whether the cell in the column `word` is usually a part of that in `sentence`."""
    if not is_target_of(profile[word].first_cell, profile[sentence].first_cell):
        return False  # which saves a pass over the table
    return profile.share_of_rows(is_target_of, word, sentence) > USUALLY


def _ending_readings(
    profile: Profile, free: list[str], prose: list[str], words: list[str]
) -> Iterator[Keywords]:
    """Yield readings that score an ending, such as "tea", after an opening: "She poured the"."""
    openings = [name for name in prose if _holds_openings(profile[name])]
    if not openings:
        return
    opening = _likeliest_opening(profile, prose, openings)
    context = _context_of_opening(profile, free, prose, openings, opening)
    endings = _likely_endings(profile, free, prose, words, opening, context)
    if not endings:
        return
    context_options = as_context([*context, opening])
    yield {"column": endings[0], **context_options}
    # Other endings are versions of the likeliest if all or none of them finish the sentence.
    likeliest_is_unfinished = profile[endings[0]].is_unfinished
    versions = [name for name in endings if profile[name].is_unfinished == likeliest_is_unfinished]
    if len(versions) > 1:
        yield {"column": versions, **context_options}
    if len(endings) > 1:
        yield {"column": endings[1], **context_options}


def _holds_openings(column: Column) -> bool:
    """Tell whether a column holds the beginnings of sentences, and not names or topics."""
    is_short = column.character_count < MAX_TOPIC_LENGTH * column.filled_count
    are_topics = column.starts_lowercase and is_short
    are_names = all(value.istitle() or value.isupper() for value in column.values)
    if (are_topics or are_names) and not column_names.fits(column.name, column_names.CONTEXT):
        return False
    return column.is_unfinished and not column.count(Trait.HAS_BLANK)


def _likeliest_opening(profile: Profile, prose: list[str], openings: list[str]) -> str:
    """Choose the opening that is named like a context, or one that the next column continues."""
    if named := column_names.first_named(openings, column_names.CONTEXT):
        return named
    for name, following in pairwise(prose):
        if name in openings and profile[following].starts_lowercase:
            return name
    return openings[0]


def _context_of_opening(
    profile: Profile, free: list[str], prose: list[str], openings: list[str], opening: str
) -> list[str]:
    """List the prose columns before the `opening` column that can be its context.

    Alternative openings are left out, and so are columns that contain this opening's text.
    """
    first_characters = str(profile[opening].first_cell)[:20]
    context = []
    for name in prose:
        is_earlier = free.index(name) < free.index(opening)
        is_another_opening = name in openings and not column_names.fits(name, CONTEXT_NAMES)
        repeats_the_opening = first_characters in str(profile[name].first_cell)
        if is_earlier and not is_another_opening and not repeats_the_opening:
            context.append(name)
    return context


def _likely_endings(
    profile: Profile,
    free: list[str],
    prose: list[str],
    words: list[str],
    opening: str,
    context: list[str],
) -> list[str]:
    """List the columns that may complete an opening, the likeliest first.

    Columns that are named like a text or a continuation come first, then those after the opening.
    """
    phrases = [name for name in prose if name != opening and profile[name].starts_lowercase]
    # A phrase with the same last word as the opening is a rewording of it, and not an ending.
    phrases = [
        name for name in phrases if _last_word(profile[name]) != _last_word(profile[opening])
    ]
    endings = [name for name in free if name in (*words, *phrases) and name not in context]
    if not endings:  # even words that look like labels will do
        endings = [name for name in free if profile[name].shape == Shape.WORD]

    def unlikeliness(name: str) -> tuple[bool, bool]:
        has_usual_name = column_names.fits(name, (*column_names.TEXT, *column_names.CONTINUATION))
        stands_before_the_opening = free.index(name) < free.index(opening)
        return not has_usual_name, stands_before_the_opening

    return sorted(endings, key=unlikeliness)


def _last_word(column: Column) -> str:
    """Return the last word of a column's first filled cell."""
    return str(column.first_cell).split()[-1]
