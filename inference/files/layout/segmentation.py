"""The ways in which a table of words can be cut into texts, given a column of items.

The `keys` of a segmentation are the columns in which the rows of one text agree. A "place" is one
position in one text. A "condition" is a column that tells an item's experimental versions apart. An
"unknown" column has a name that fits none of `KNOWN_NAMES`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise

from inference.files.cell_values import SENTENCE_END, Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile
from inference.files.layout.word_table import Words, WordTable
from inference.files.spec import quoted_names

MAX_LEVELS = 8  # a column with more values is no condition
MAX_TYPO_SHARE = 0.005  # if no more of the places have a second word, those are taken for typos
KNOWN_NAMES = (
    *column_names.ITEM,
    *column_names.CONDITION,
    *column_names.PARTICIPANT,
    *column_names.POSITION,
)


@dataclass(frozen=True)
class Segmentation:
    """One way to cut a table's words into texts."""

    items: tuple[str, ...]  # rows that agree in these columns are one text
    position: str | None  # the column that orders a text's words; else the file's order does
    texts: list[Words] = field(compare=False)
    doubt: str | None = None  # why it is not taken without asking
    has_typos: bool = False  # a few places have two spellings of their word

    @property
    def is_word_list(self) -> bool:
        """Whether no text has two different words, so that there is nothing to join."""
        return all(len(set(words)) < 2 for words in self.texts)

    @property
    def share_finished(self) -> float:
        """The share of the texts that end as sentences do."""
        return sum(map(_is_finished, self.texts)) / max(len(self.texts), 1)

    @property
    def is_lowercase(self) -> bool:
        return all("".join(words).islower() for words in self.texts)


class Segmenter:
    """Tries one choice of item columns. If no segmentation works, `problem` says why.

    Unless it `is_exact`, other columns may be added to the `items` to tell texts apart.
    """

    def __init__(
        self, profile: Profile, words: WordTable, items: Sequence[str], is_exact: bool
    ) -> None:
        self._profile = profile
        self.words = words
        self._items = list(items)
        self._is_exact = is_exact
        others = [name for name in profile.table.columns if name not in (*items, words.text)]
        self._addable = [] if is_exact else others
        self.problem: str | None = None

    def _segment(
        self, keys: Sequence[str], position: str | None, doubt: str | None = None
    ) -> Segmentation:
        """Group the rows into texts by `keys`, with the words in the order of `position`."""
        return Segmentation(tuple(keys), position, self.words.texts(keys, position), doubt)

    def _named(self, patterns: column_names.Names) -> list[str]:
        """List the columns that may be added to the keys, and whose names fit."""
        return column_names.named(self._addable, patterns)

    def _unknown_columns(self) -> list[str]:
        """List the columns that may be added to the keys, and whose names say nothing."""
        known = self._named(KNOWN_NAMES)
        return [name for name in self._addable if name not in known]

    def by_position(self, position: str) -> list[Segmentation]:
        """List the likely segmentations that order each text's words by the `position` column.

        Columns are added to the keys if needed, so that each place has only one word.
        """
        # A condition that lacks a region must not be filled in from one that has it.
        conditions = [
            name
            for name in self._named(column_names.CONDITION)
            if self.words.varies(name, [*self._items, position])
        ]
        keys = self._items + conditions
        place_count = self.words.count_groups([*keys, position])
        # The distinct words beyond one for each place. 0 means that no place has two.
        extra_words = self.words.count_groups([*keys, position, self.words.text]) - place_count
        if not extra_words or self._is_exact:  # no more keys are needed, or none may be added
            return [self._segment(keys, position)]
        if extra_words <= place_count * MAX_TYPO_SHARE:
            doubt = (
                f"{self._describe_conflict(keys, position)}, of which the commoner would be read"
            )
            return [replace(self._segment(keys, position, doubt), has_typos=True)]
        return self._with_more_keys(keys, position)

    def _with_more_keys(self, keys: list[str], position: str) -> list[Segmentation]:
        """List the segmentations that add columns to the keys, so that each place has one word.

        An item column, or else a participant column, is trusted. Unknown columns come with a doubt.
        If no column helps, set `problem` and return an empty list.
        """

        def leaves_one_word(*added: str) -> bool:
            if position in added:  # it orders a text's words, so it cannot be a key too
                return False
            return not self.words.varies(self.words.text, [*keys, *added, position])

        item = next(filter(leaves_one_word, self._named(column_names.ITEM)), None)
        participant = next(filter(leaves_one_word, self._named(column_names.PARTICIPANT)), None)
        if participant and not item:
            return [self._segment([*keys, participant], position)]
        by_item = [self._segment([*keys, item], position)] if item else []
        for added in self._unknown_keys(position):
            if leaves_one_word(*added) and self._start_alike([*keys, *added], position):
                doubt = f"it may take {quoted_names(added)} to tell an item's texts apart"
                return [self._segment([*keys, *added], position, doubt), *by_item]
        if not by_item:
            self.problem = self._describe_conflict(keys, position)
        return by_item

    def _describe_conflict(self, keys: Sequence[str], position: str) -> str:
        """Describe the first place that has two words."""
        words_by_place = self.words.words([*keys, position])
        place = next(place for place, words in words_by_place.items() if len(set(words)) > 1)
        first, second = sorted(set(words_by_place[place]))[:2]
        subject = f"item {place[0]!r:.40} has" if keys else "there are"
        return f"{subject} both {first!r:.40} and {second!r:.40} at {position!r} {place[-1]}"

    def _unknown_keys(self, position: str) -> Iterator[tuple[str, ...]]:
        """Yield columns of unknown names that could be keys: each alone, and then in pairs."""
        unknown = [name for name in self._unknown_columns() if name != position]
        # A key's values repeat, so it has at most half as many values as there are rows.
        repeating = [
            name for name in unknown if 2 * self.words.count_groups([name]) <= len(self.words)
        ]
        for name in repeating:
            yield (name,)
        # For pairs, take item columns and those with few values, like an experiment's factors.
        factors = [name for name in repeating if self.words.count_groups([name]) <= MAX_LEVELS]
        yield from combinations([*self._named(column_names.ITEM), *factors][:MAX_LEVELS], 2)

    def _start_alike(self, keys: Sequence[str], position: str) -> bool:
        """Tell whether all the texts that these keys give start at the same position.

        This rules out a key such as a word's length, which gives each place one word but cuts the
        texts into fragments.
        """
        starts = {min(positions) for positions in self.words.positions(keys, position).values()}
        return len(starts) == 1

    def by_condition(self, coarser: Segmentation) -> Segmentation | None:
        """Split texts further by a condition column that varies within one of them.

        Return None if there is no such column, or if it would leave a text of one word.
        """
        for name in self._named(column_names.CONDITION):
            if name not in coarser.items and self.words.varies(name, coarser.items):
                doubt = f"{name!r} changes within a text"
                finer = self._segment([*coarser.items, name], coarser.position, doubt)
                return finer if min(map(len, finer.texts)) > 1 else None
        return None

    def by_shorter_version(self, coarser: Segmentation) -> Segmentation | None:
        """Split texts further by an unknown column that seems to mark a shorter version of them.

        For one of its values, most items skip a position, as when "The man (that) I saw" is shown
        with and without "that". Return None if there is no such column.
        """
        keys = list(coarser.items)
        position = str(coarser.position)
        all_positions = self.words.positions(keys, position)
        for name in self._unknown_columns():
            if not self._may_be_a_condition(name, keys, position):
                continue
            # For each value of the column, whether each item lacks a position before its last.
            skips_by_value = defaultdict(list)
            for (*item, value), positions in self.words.positions([*keys, name], position).items():
                lacking = all_positions[tuple(item)] - positions
                skips_by_value[value].append(any(missing < max(positions) for missing in lacking))
            most_items_skip = any(2 * sum(skips) > len(skips) for skips in skips_by_value.values())
            if most_items_skip:
                doubt = f"one version of most items lacks a place that another {name!r} has"
                return self._segment([*keys, name], position, doubt)
        return None

    def _may_be_a_condition(self, name: str, keys: list[str], position: str) -> bool:
        """Tell whether a column has a few values, each of which marks a version of the texts.

        Some place must occur with two of its values, and all versions must start at one position.
        """
        column = self._profile[name]
        if name in (*keys, position) or not 1 < len(column.values) <= MAX_LEVELS:
            return False
        if column.shape == Shape.NUMBER and self._named(column_names.PARTICIPANT):
            return False  # such as a participant's age
        return self.words.varies(name, [*keys, position]) and self._start_alike(
            [*keys, name], position
        )

    def in_file_order(self) -> Segmentation | None:
        """Group the rows by item, condition and participant, and keep the words in file order.

        Set `problem` and return None if a text's rows are scattered, or if most texts repeat their
        words.
        """
        # `text_keys` identify a text, and `keys` identify one participant's copy of it.
        text_keys = list(self._items)
        for name in self._named(column_names.CONDITION):
            if self.words.varies(name, text_keys):
                text_keys.append(name)
        keys = list(text_keys)
        for name in self._named(column_names.PARTICIPANT):
            if self.words.varies(name, keys) and self._separates_participants(name, keys):
                keys.append(name)
        segmentation = self._segment(keys, None)
        if segmentation.is_word_list or self._is_exact:
            return segmentation  # there is nothing to join, or the user chose the columns
        are_rows_scattered = self.words.count_runs(keys) > self.words.count_groups(keys)
        if are_rows_scattered:
            self.problem = "an item comes back after another, and no column numbers its words"
            return None
        periodic_count = sum(map(_is_periodic, segmentation.texts))
        if 2 * periodic_count > len(segmentation.texts):
            self.problem = "the words of an item repeat, and no column numbers them"
            return None
        # Any further keys are participant columns, so compare the participants' copies.
        if keys != text_keys and self._a_participant_lacks_words(text_keys, keys):
            doubt = f"one {keys[-1]!r} lacks words of an item that another has"
            return replace(segmentation, doubt=doubt)
        return segmentation

    def _separates_participants(self, column: str, keys: list[str]) -> bool:
        """Tell whether a column that is named like a participant can be a key.

        It cannot if it leaves every row in a group of its own, as a "trial" that counts the words
        does, unless there are no words to join anyway.
        """
        if self.words.count_groups([*keys, column]) < len(self.words):
            return True
        return self._segment(keys, None).is_word_list

    def _a_participant_lacks_words(self, text_keys: list[str], keys: list[str]) -> bool:
        """Tell whether one participant's text is another's with some words taken out.

        Without positions, that is the only sign of a trimmed word.
        """
        versions_by_text = defaultdict(set)
        for key, words in self.words.words(keys).items():
            # `keys` starts with `text_keys`, so this slice drops the participant.
            versions_by_text[key[: len(text_keys)]].add(tuple(words))
        for versions in versions_by_text.values():
            for shorter, longer in pairwise(sorted(versions, key=len)):
                if _lacks_words_of(longer, shorter):
                    return True
        return False

    def counting_columns(self) -> list[str]:
        """List the unknown columns that count 1, 2, 3 through each item's words, with few gaps."""
        columns = []
        for name in self._unknown_columns():
            if self._profile[name].shape != Shape.NUMBER:
                continue
            per_item = self.words.positions(self._items, name).values()
            # Two numbers alone are too few to show that a column counts.
            if all(map(_count_up, per_item)) and any(len(numbers) > 2 for numbers in per_item):
                columns.append(name)
        return columns

    def has_gaps(self, segmentation: Segmentation) -> bool:
        """Tell whether some text skips a position."""
        groups = self.words.positions(segmentation.items, str(segmentation.position)).values()
        # Without a gap, n positions span only n - 1.
        return any(max(positions) - min(positions) >= len(positions) for positions in groups)

    def finer(self, keys: Sequence[str], position: str | None) -> Iterator[Segmentation]:
        """Yield segmentations that add an unknown column to the keys, and still give whole texts.

        The texts count as whole if nearly all end as sentences do, or if one of them occurs twice.
        """
        item_count = self.words.count_groups(keys)
        for name in self._unknown_columns():
            text_count = self.words.count_groups([*keys, name])
            # The column must give more texts than before, with two words each on average.
            divides_the_items = item_count < text_count <= len(self.words) // 2
            if name == position or not divides_the_items:
                continue
            if self.words.count_runs([*keys, name]) > text_count:
                continue  # a text's rows do not stand together
            finer = self._segment([*keys, name], position, f"{name!r} may part the texts")
            texts = finer.texts
            are_sentences = finer.share_finished >= 0.9 and all(len(words) > 1 for words in texts)
            some_text_repeats = len(texts) > item_count and len(set(texts)) < len(texts)
            if are_sentences or some_text_repeats:
                yield finer


def is_broken_off(texts: Sequence[Words]) -> bool:
    """Tell whether some text stops in a sentence that the next one continues."""
    for words, following in pairwise(texts):
        if words and following and not _is_finished(words) and following[0][:1].islower():
            return True
    return False


def _is_finished(words: Words) -> bool:
    """Tell whether a text ends as a sentence does. A stop and a quote may each be a word."""
    return bool(SENTENCE_END.search("".join(words[-3:])))


def _count_up(numbers: set[float]) -> bool:
    """Tell whether whole numbers start at 0, 1 or 2 and fill 80% of their range: 1, 2, 3, 5, 6."""
    has_few_gaps = len(numbers) >= 0.8 * (max(numbers) - min(numbers) + 1)
    return (
        has_few_gaps and 0 <= min(numbers) <= 2 and all(number.is_integer() for number in numbers)
    )


def _lacks_words_of(whole: Words, part: Words) -> bool:
    """Tell whether `part` is `whole` with some words taken out of its beginning or middle.

    Words that are missing only at the end change nothing for those before them.
    """
    if whole[: len(part)] == part:
        return False
    remaining = iter(whole)  # each search uses it up as far as the match, so the order counts
    return all(word in remaining for word in part)


def _is_periodic(words: Words) -> bool:
    """Tell whether the words are one text several times over, or each come twice in a row."""
    if len(set(words)) < 2:
        return False
    if words[::2] == words[1::2]:  # as in a a b b
        return True
    periods = (period for period in range(2, len(words) // 2 + 1) if len(words) % period == 0)
    # Words repeat with a period if shifting them by it changes nothing, as in a b a b.
    return any(words[period:] == words[:-period] for period in periods)
