"""The ways in which a table of words can be cut into texts, given a column of items.

`group_by` lists the columns in which the rows of one text agree: the item columns, and any that had
to be added. A "place" is one position in one text. A "condition" is a column that tells an item's
experimental versions apart. An "unknown" column has a name that fits none of `KNOWN_NAMES`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise

from inference.files.cell_values import SENTENCE_END, Shape
from inference.files.layout import column_names
from inference.files.layout.profile import Profile
from inference.files.layout.word_table import GroupKey, Words, WordTable
from inference.files.spec import quoted_names

MAX_LEVELS = 8  # a column with more values is no condition
MAX_TYPO_SHARE = 0.005  # if no more of the places have a second word, those are taken for typos
MAX_PAIRED = 8  # columns that are tried in pairs
MIN_FINISHED_SHARE = 0.9  # of the texts that a column gives, from which they count as sentences
ENDING_WORDS = 3  # a text's last words, which may be a stop and two closing marks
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

    With `may_add_columns`, the rows may be grouped by other columns too, to tell texts apart.
    """

    def __init__(
        self, profile: Profile, words: WordTable, items: Sequence[str], may_add_columns: bool
    ) -> None:
        self._profile = profile
        self.words = words
        self._items = list(items)
        self._may_add_columns = may_add_columns
        others = [name for name in profile.table.columns if name not in (*items, words.text)]
        self._addable = others if may_add_columns else []
        self.problem: str | None = None

    def _segment(
        self, group_by: Sequence[str], position: str | None, doubt: str | None = None
    ) -> Segmentation:
        """Group the rows into texts by `group_by`, with the words in the order of `position`."""
        return Segmentation(tuple(group_by), position, self.words.texts(group_by, position), doubt)

    def _named(self, patterns: column_names.Names) -> list[str]:
        """List the columns that may be added to the items, and whose names fit."""
        return column_names.named(self._addable, patterns)

    def _unknown_columns(self) -> list[str]:
        """List the columns that may be added to the items, and whose names say nothing."""
        known = self._named(KNOWN_NAMES)
        return [name for name in self._addable if name not in known]

    def by_position(self, position: str) -> list[Segmentation]:
        """List the likely segmentations that order each text's words by the `position` column.

        Columns are added to the items if needed, so that each place has only one word.
        """
        # A condition that lacks a region must not be filled in from one that has it.
        conditions = [
            name
            for name in self._named(column_names.CONDITION)
            if self.words.varies(name, within=[*self._items, position])
        ]
        group_by = self._items + conditions
        place_count = self.words.count_groups([*group_by, position])
        # The distinct words beyond one for each place. 0 means that no place has two.
        extra_words = self.words.count_groups([*group_by, position, self.words.text]) - place_count
        if extra_words == 0 or not self._may_add_columns:
            return [self._segment(group_by, position)]
        if extra_words <= place_count * MAX_TYPO_SHARE:
            conflict = self._describe_conflict(group_by, position)
            doubt = f"{conflict}, of which the commoner would be read"
            return [replace(self._segment(group_by, position, doubt), has_typos=True)]
        return self._with_more_columns(group_by, position)

    def _with_more_columns(self, group_by: list[str], position: str) -> list[Segmentation]:
        """List the segmentations that group by more columns, so that each place has one word.

        An item column, or else a participant column, is trusted. Unknown columns come with a doubt,
        and go first. If no column helps, set `problem` and return an empty list.
        """

        def leaves_one_word(*added: str) -> bool:
            if position in added:  # it orders a text's words, so it cannot tell texts apart too
                return False
            return not self.words.varies(self.words.text, within=[*group_by, *added, position])

        def first_that_helps(patterns: column_names.Names) -> str | None:
            return next(filter(leaves_one_word, self._named(patterns)), None)

        by_item = []
        if item := first_that_helps(column_names.ITEM):
            by_item = [self._segment([*group_by, item], position)]
        elif participant := first_that_helps(column_names.PARTICIPANT):
            return [self._segment([*group_by, participant], position)]
        for added in self._guessed_additions(position):
            if leaves_one_word(*added) and self._start_alike([*group_by, *added], position):
                doubt = f"it may take {quoted_names(added)} to tell an item's texts apart"
                return [self._segment([*group_by, *added], position, doubt), *by_item]
        if not by_item:
            self.problem = self._describe_conflict(group_by, position)
        return by_item

    def _describe_conflict(self, group_by: Sequence[str], position: str) -> str:
        """Describe the first place that has two words."""
        words_by_place = self.words.words([*group_by, position])
        place = next(place for place, words in words_by_place.items() if len(set(words)) > 1)
        first, second = sorted(set(words_by_place[place]))[:2]
        subject = f"item {place[0]!r:.40} has" if group_by else "there are"
        return f"{subject} both {first!r:.40} and {second!r:.40} at {position!r} {place[-1]}"

    def _guessed_additions(self, position: str) -> Iterator[tuple[str, ...]]:
        """Yield unknown columns that could tell texts apart: each alone, and then in pairs."""
        unknown = [name for name in self._unknown_columns() if name != position]
        # A text has several words, so such a column has at most half as many values as rows.
        max_values = len(self.words) // 2
        repeating = [name for name in unknown if self.words.count_groups([name]) <= max_values]
        for name in repeating:
            yield (name,)
        # For pairs, take item columns and those with few values, like an experiment's factors.
        factors = [name for name in repeating if self.words.count_groups([name]) <= MAX_LEVELS]
        yield from combinations([*self._named(column_names.ITEM), *factors][:MAX_PAIRED], 2)

    def _start_alike(self, group_by: Sequence[str], position: str) -> bool:
        """Tell whether all the texts that this grouping gives start at the same position.

        This rules out a column such as a word's length, which gives each place one word but cuts
        the texts into fragments.
        """
        starts = {min(positions) for positions in self.words.positions(group_by, position).values()}
        return len(starts) == 1

    def by_condition(self, coarser: Segmentation) -> Segmentation | None:
        """Split texts further by a condition column that varies within one of them.

        Return None if there is no such column, or if it would leave a text of one word.
        """
        for name in self._named(column_names.CONDITION):
            if name not in coarser.items and self.words.varies(name, within=coarser.items):
                doubt = f"{name!r} changes within a text"
                finer = self._segment([*coarser.items, name], coarser.position, doubt)
                return finer if min(map(len, finer.texts)) > 1 else None
        return None

    def by_shorter_version(self, coarser: Segmentation) -> Segmentation | None:
        """Split texts further by an unknown column that seems to mark a shorter version of them.

        For one of its values, most items skip a position, as when "The man (that) I saw" is shown
        with and without "that". Return None if there is no such column.
        """
        group_by = list(coarser.items)
        position = str(coarser.position)
        all_positions = self.words.positions(group_by, position)
        for name in self._unknown_columns():
            if not self._may_be_a_condition(name, group_by, position):
                continue
            by_version = self.words.positions([*group_by, name], position)
            if _one_version_mostly_skips(by_version, all_positions):
                doubt = f"one version of most items lacks a place that another {name!r} has"
                return self._segment([*group_by, name], position, doubt)
        return None

    def _may_be_a_condition(self, name: str, group_by: list[str], position: str) -> bool:
        """Tell whether a column has a few values, each of which marks a version of the texts.

        Some place must occur with two of its values, and all versions must start at one position.
        """
        column = self._profile[name]
        if name in (*group_by, position) or not 1 < len(column.values) <= MAX_LEVELS:
            return False
        if column.shape == Shape.NUMBER and self._named(column_names.PARTICIPANT):
            return False  # such as a participant's age
        varies_in_a_place = self.words.varies(name, within=[*group_by, position])
        return varies_in_a_place and self._start_alike([*group_by, name], position)

    def in_file_order(self) -> Segmentation | None:
        """Group the rows by item, condition and participant, and keep the words in file order.

        Set `problem` and return None if a text's rows are scattered, or if most texts repeat their
        words.
        """
        per_text = self._items_and_conditions()
        per_copy = self._with_participants(per_text)  # each participant has a copy of a text
        segmentation = self._segment(per_copy, position=None)
        if segmentation.is_word_list or not self._may_add_columns:
            return segmentation  # there is nothing to join, or the user chose the columns
        are_rows_scattered = self.words.count_runs(per_copy) > self.words.count_groups(per_copy)
        if are_rows_scattered:
            self.problem = "an item comes back after another, and no column numbers its words"
            return None
        periodic_count = sum(map(_is_periodic, segmentation.texts))
        if periodic_count > len(segmentation.texts) / 2:
            self.problem = "the words of an item repeat, and no column numbers them"
            return None
        has_participants = per_copy != per_text
        if has_participants and self._a_participant_lacks_words(per_text, per_copy):
            participant = per_copy[-1]
            doubt = f"one {participant!r} lacks words of an item that another has"
            return replace(segmentation, doubt=doubt)
        return segmentation

    def _items_and_conditions(self) -> list[str]:
        """List the item columns, and then each condition column that divides them further."""
        columns = list(self._items)
        for name in self._named(column_names.CONDITION):
            if self.words.varies(name, within=columns):
                columns.append(name)
        return columns

    def _with_participants(self, per_text: list[str]) -> list[str]:
        """List these columns, and then each participant column that divides them further."""
        columns = list(per_text)
        for name in self._named(column_names.PARTICIPANT):
            is_finer = self.words.varies(name, within=columns)
            if is_finer and self._separates_participants(name, columns):
                columns.append(name)
        return columns

    def _separates_participants(self, column: str, group_by: list[str]) -> bool:
        """Tell whether a column that is named like a participant can tell their copies apart.

        It cannot if it leaves every row in a group of its own, as a "trial" that counts the words
        does, unless there are no words to join anyway.
        """
        if self.words.count_groups([*group_by, column]) < len(self.words):
            return True
        return self._segment(group_by, position=None).is_word_list

    def _a_participant_lacks_words(self, per_text: list[str], per_copy: list[str]) -> bool:
        """Tell whether one participant's text is another's with some words taken out.

        Without positions, that is the only sign of a trimmed word.
        """
        versions_by_text = defaultdict(set)
        for key, words in self.words.words(per_copy).items():
            # `per_copy` starts with `per_text`, so this slice drops the participant.
            versions_by_text[key[: len(per_text)]].add(tuple(words))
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

    def finer(self, group_by: Sequence[str], position: str | None) -> Iterator[Segmentation]:
        """Yield segmentations that also group by an unknown column, and still give whole texts.

        The texts count as whole if nearly all end as sentences do, or if one of them occurs twice.
        """
        item_count = self.words.count_groups(group_by)
        for name in self._unknown_columns():
            text_count = self.words.count_groups([*group_by, name])
            # The column must give more texts than before, with two words each on average.
            divides_the_items = item_count < text_count <= len(self.words) // 2
            if name == position or not divides_the_items:
                continue
            if self.words.count_runs([*group_by, name]) > text_count:
                continue  # a text's rows do not stand together
            finer = self._segment([*group_by, name], position, f"{name!r} may part the texts")
            texts = finer.texts
            have_several_words = all(len(words) > 1 for words in texts)
            are_sentences = have_several_words and finer.share_finished >= MIN_FINISHED_SHARE
            some_text_repeats = len(set(texts)) < len(texts)
            if are_sentences or some_text_repeats:
                yield finer


def is_broken_off(texts: Sequence[Words]) -> bool:
    """Tell whether some text stops in a sentence that the next one continues."""
    for words, following in pairwise(texts):
        if words and following and not _is_finished(words) and following[0][:1].islower():
            return True
    return False


def _one_version_mostly_skips(
    by_version: dict[GroupKey, set[float]], by_item: dict[GroupKey, set[float]]
) -> bool:
    """Tell whether, in one version, most items skip a position that another version has.

    Both arguments hold sets of positions: by (*item, version), and by item alone.
    """
    skips_by_version = defaultdict(list)  # for each item, whether it skips
    for (*item, version), positions in by_version.items():
        lacking = by_item[tuple(item)] - positions
        # A version that only ends sooner skips nothing.
        skips_by_version[version].append(any(missing < max(positions) for missing in lacking))
    return any(sum(skips) > len(skips) / 2 for skips in skips_by_version.values())


def _is_finished(words: Words) -> bool:
    """Tell whether a text ends as a sentence does. A stop and a quote may each be a word."""
    return bool(SENTENCE_END.search("".join(words[-ENDING_WORDS:])))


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
