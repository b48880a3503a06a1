"""Deciding whether a table's rows are words or regions, and which of them make up a text.

An "item" column says which text a row belongs to, and a "position" column orders a text's words. A
`Segmentation` is one choice of those columns, with the texts that result. Its `doubt` is a reason
to ask the user, by raising `Undecided`, and its "rivals" are the other segmentations that the
question offers.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import which_text_error
from inference.files.layout.profile import MAX_VALUES, USUALLY, Profile, Trait
from inference.files.layout.segmentation import Segmentation, Segmenter, has_sentence_across_texts
from inference.files.layout.word_table import Words, WordTable
from inference.files.options import TextOptions
from inference.files.spec import Joined, quoted_names

MIN_SENTENCE_END_SHARE = 0.01  # of the words of running text
MAX_SENTENCE_END_SHARE = 0.5
MAX_TRIED = 8  # columns of unknown names
MAX_OFFERED = 3  # segmentations in one question
UNJOINED_OFFERED_FIRST = 2  # readings of separate rows that precede an unlikely segmentation
MAX_ALTERNATIVES = 4  # an item with no more words may list alternatives, and not a sentence
ADVICE = "mend that, give `item_column` and `position_column`, or use `each_alone=True`"


def how_rows_join(
    profile: Profile, options: TextOptions, text_column: str, context_column: str | None
) -> Joined | None:
    """Decide how rows of words make up texts. Return None if each row is a text of its own.

    Raise `Undecided` if the rows could be joined in several ways, or if the one way is in doubt.
    """
    if options.each_alone:
        return None
    search = _SegmentationSearch(profile, options, text_column, context_column)
    if not search.user_asked_to_join and not search.rows_may_be_words_or_regions:
        return None
    segmentation = search.unambiguous_segmentation()
    if segmentation is None:
        return None
    return Joined(
        item_columns=segmentation.item_columns,
        position=segmentation.position_column,
        gaps=options.gaps,
        attach_punctuation=options.attach_punctuation,
        region_names=column_names.first_named(search.other_columns, column_names.REGION),
    )


class _SegmentationSearch:
    """Tries the columns that could be a table's items and positions, and weighs the results."""

    def __init__(
        self, profile: Profile, options: TextOptions, text_column: str, context_column: str | None
    ) -> None:
        self._profile = profile
        self._options = options
        self._text_column = text_column
        self._context_column = context_column
        self.other_columns = [
            name for name in profile.table.columns if name not in (text_column, context_column)
        ]
        # `each_alone` is True to score each row alone, None to detect how rows join into texts, and
        # False to join rows by only the columns that the user gave.
        self._joins_by_given_columns_only = options.each_alone is False
        self.user_asked_to_join = bool(
            options.item_column or options.position_column or self._joins_by_given_columns_only
        )
        self._position_columns = self._find_position_columns()
        self._join_failures: list[str] = []  # why some choices of columns give no segmentation

    def _find_position_columns(self) -> list[str]:
        """List the columns that may order an item's words, the likeliest first."""
        if self._options.position_column == "":  # the user asked for the file's order
            return []
        if self._options.position_column:
            return [self._options.position_column]
        return [
            name
            for name in column_names.named(self.other_columns, column_names.POSITION)
            if self._profile[name].shape.is_number_or_code and name not in self._options.item_column
        ]

    @property
    def _candidate_item_columns(self) -> list[Sequence[str]]:
        """The sets of item columns to try: the user's, or else each column named like an item."""
        if self._options.item_column or self._joins_by_given_columns_only:
            return [self._options.item_column]
        columns = [name for name in self.other_columns if name not in self._position_columns]
        item_columns = column_names.named(columns, column_names.ITEM)
        if not item_columns:
            item_columns = column_names.named(columns, column_names.TRIAL)
        return [[name] for name in item_columns]

    @property
    def _rows_may_stand_alone(self) -> bool:
        """Whether each row may be a whole text: it has a context, and no join was asked for."""
        return bool(self._context_column) and not self.user_asked_to_join

    @property
    def _another_column_has_prose(self) -> bool:
        return bool(self._profile.prose_columns(without=[self._text_column]))

    @property
    def rows_may_be_words_or_regions(self) -> bool:
        """Whether the cells may be words or regions, and not whole texts."""
        column = self._profile[self._text_column]
        if column_names.fits(self._text_column, column_names.PART) or column.shape == Shape.WORD:
            return True
        is_named_like_sentences = "sent" in self._text_column.casefold()
        if is_named_like_sentences or column.share(Trait.ENDS_SENTENCE) >= USUALLY:
            return False
        # Unfinished phrases may be regions, if other columns name their item and their part.
        columns_of_parts = self._position_columns or column_names.named(
            self.other_columns, column_names.PART
        )
        return bool(self._candidate_item_columns and columns_of_parts)

    def unambiguous_segmentation(self) -> Segmentation | None:
        """Return the one segmentation of the rows into texts, or None if each row stands alone.

        Raise `Undecided` if there are several, or if the only one is in doubt.
        """
        if not self._candidate_item_columns:
            return self._without_item_columns()
        segmentations: list[Segmentation] = []
        for item_columns in self._candidate_item_columns:
            segmentations += self._by_item_columns(item_columns)  # it may add to `_join_failures`
        # If some segmentation has just one word in each text, the rows may be a list of words.
        may_be_word_list = not self.user_asked_to_join and any(
            segmentation.has_one_word_per_text for segmentation in segmentations
        )
        if may_be_word_list:
            segmentations = [
                segmentation
                for segmentation in segmentations
                if not segmentation.has_one_word_per_text
            ]
        segmentations = _distinct(segmentations)
        if len(segmentations) == 1 and not segmentations[0].doubt:
            return segmentations[0]
        # A list of words needs no joining, so a failure to join it is not worth a question.
        must_report_failure = bool(self._join_failures) and not may_be_word_list
        if segmentations or must_report_failure:
            raise self._undecided(self._why_ask(segmentations), segmentations)
        self._raise_if_words_form_sentences()
        return None

    def _why_ask(self, segmentations: list[Segmentation]) -> str:
        """Return the reason for asking: a doubt, two different results, or why none was found."""
        for segmentation in segmentations:
            if segmentation.doubt:
                return segmentation.doubt
        if len(segmentations) > 1:
            first = quoted_names(segmentations[0].item_columns)
            second = quoted_names(segmentations[1].item_columns)
            return f"{first} and {second} cut the words into different texts"
        return self._join_failures[0]

    @cached_property
    def _words(self) -> WordTable:
        table = self._profile.table.with_fields([self._text_column])
        all_cells = next(table.valid_cells(in_memory=True))  # in memory, there is just one batch
        return WordTable.of(all_cells, self._text_column)

    def _segmenter(
        self, item_columns: Sequence[str], position_column: str | None = None
    ) -> Segmenter:
        """Make a segmenter of the rows that have an item and a position."""
        # The first column names the item. The others, such as a condition, may be empty.
        must_be_filled = [item_columns[0]] if item_columns else []
        if position_column:
            must_be_filled.append(position_column)
        words = self._words.having(must_be_filled)
        return Segmenter(
            self._profile,
            words,
            item_columns,
            may_add_group_columns=not self._joins_by_given_columns_only,
        )

    def _by_item_columns(self, item_columns: Sequence[str]) -> list[Segmentation]:
        """List the likely ways to cut the rows into texts by these item columns.

        The list is empty if each row seems to be a text of its own, with its own context. It is
        also empty if the columns do not work, and the reason is then added to `_join_failures`.
        """
        if self._are_guessed_item_columns(item_columns) and self._is_only_in_first_rows(
            item_columns[0]
        ):
            self._join_failures.append(
                f"most rows have no {item_columns[0]!r}; fill it in for every row"
            )
            return []
        if self._position_columns:
            return self._by_position_columns(item_columns)
        if self._rows_may_stand_alone:
            return []
        return self._without_position_column(item_columns)

    def _are_guessed_item_columns(self, item_columns: Sequence[str]) -> bool:
        """Tell whether there are item columns, which we chose with no request to join rows."""
        return bool(item_columns) and not self.user_asked_to_join

    def _is_only_in_first_rows(self, item_column: str) -> bool:
        """Tell whether only each item's first row names it, as in 1, "", "", 2, "", ""."""
        column = self._profile[item_column]
        is_mostly_empty = 0 < column.filled_count <= self._profile.table.row_count / 2
        # A profile remembers only about `MAX_VALUES` distinct values, so ask for no more.
        has_no_repeats = len(column.values) >= min(column.filled_count, MAX_VALUES)
        return is_mostly_empty and has_no_repeats

    def _by_position_columns(self, item_columns: Sequence[str]) -> list[Segmentation]:
        """Try each position column with these item columns, and list the best one's segmentations.

        The best position column needs the fewest further columns to tell the texts apart.
        """
        failures: list[str] = []
        best: list[Segmentation] = []
        fewest_added = math.inf
        for position_column in self._position_columns:
            segmenter = self._segmenter(item_columns, position_column)
            if self._rows_may_stand_alone and self._context_varies(segmenter.words, item_columns):
                return []  # each row is then a text of its own
            segmentations = segmenter.by_position(position_column)
            if not segmentations:
                failures.append(str(segmenter.problem))
                continue
            if failures:  # a likelier position column failed, so this one is in doubt
                segmentations = _with_doubt(segmentations, failures[0])
            column_count = min(len(segmentation.item_columns) for segmentation in segmentations)
            added_column_count = column_count - len(item_columns)
            if added_column_count < fewest_added:
                fewest_added = added_column_count
                rivals = self._finer_and_coarser_than(segmenter, segmentations[0])
                best = [*rivals, *segmentations]
            if added_column_count == 0:
                break  # no later column can be better
        if not best:
            self._join_failures += failures
        return best

    def _context_varies(self, words: WordTable, item_columns: Sequence[str]) -> bool:
        """Tell whether the rows of some item have different contexts."""
        return words.varies(str(self._context_column), within=item_columns)

    def _finer_and_coarser_than(
        self, segmenter: Segmenter, segmentation: Segmentation
    ) -> list[Segmentation]:
        """List the finer and coarser segmentations that may be meant in place of this one."""
        finer = self._finer_segmentations(segmenter, segmentation)
        coarser = self._items_joined_into_one_text(segmentation)
        return [*finer, *coarser]

    def _finer_segmentations(
        self, segmenter: Segmenter, segmentation: Segmentation
    ) -> list[Segmentation]:
        """List the likely ways to split each item into several versions of its text."""
        finer = []
        if by_condition := segmenter.split_by_condition(segmentation):
            finer.append(by_condition)
        # A gap in the positions may mean that an item was shown both with and without a word, as in
        # "The man (that) I saw". Or else the word's row was just removed from the data.
        user_says_rows_were_removed = self._options.gaps == "trimmed"
        if user_says_rows_were_removed:
            return finer
        if by_version := segmenter.split_by_shorter_version(segmentation):
            finer.append(by_version)
        return finer

    def _items_joined_into_one_text(self, segmentation: Segmentation) -> list[Segmentation]:
        """Offer all the rows as one text, if a sentence runs across items that we guessed."""
        if not self._are_guessed_item_columns(segmentation.item_columns):
            return []
        if not has_sentence_across_texts(segmentation.texts):
            return []
        doubt = "a sentence goes on from one item to the next"
        position_column = str(segmentation.position_column)
        segmenter = self._segmenter(item_columns=[], position_column=position_column)
        return [
            replace(coarser, doubt=doubt)
            for coarser in segmenter.by_position(position_column)
            if not coarser.item_columns  # `by_position` may add item columns of its own
        ]

    def _without_position_column(self, item_columns: Sequence[str]) -> list[Segmentation]:
        """List the possible segmentations of a table that has no known position column.

        The words may be ordered as the file's rows are, or by any column that counts 1, 2, 3. The
        segmentation by the file's order comes last, after any rivals that give different texts.
        """
        segmenter = self._segmenter(item_columns)
        by_file_order = segmenter.in_file_order()
        if by_file_order and self._joins_by_given_columns_only:
            return [by_file_order]
        if by_file_order and by_file_order.has_one_word_per_text:  # there is nothing to join
            return [by_file_order]
        user_chose_file_order = self._options.position_column == ""
        by_counter_column = [] if user_chose_file_order else _by_counting_columns(segmenter)
        if any(map(segmenter.has_gaps, by_counter_column)):
            return by_counter_column  # the file's order would hide a missing word
        if not by_file_order:  # the file's order gives no valid texts
            self._join_failures.append(str(segmenter.problem))
            with_finer_items = segmenter.split_by_unrecognised_column(
                item_columns, position_column=None
            )
            return [*by_counter_column, *with_finer_items]
        with_finer_items = segmenter.split_by_unrecognised_column(
            by_file_order.item_columns, position_column=None
        )
        rivals = [*by_counter_column, *with_finer_items]
        differing_rivals = [
            rival for rival in rivals if set(rival.texts) != set(by_file_order.texts)
        ]
        return [*differing_rivals, self._with_doubt_if_not_sentences(by_file_order, item_columns)]

    def _with_doubt_if_not_sentences(
        self, segmentation: Segmentation, item_columns: Sequence[str]
    ) -> Segmentation:
        """Add a doubt, so that the user is asked, if it is unclear that the rows form sentences.

        An item's words may instead be alternatives for one place in a sentence, such as "tea",
        "coffee" and "milk". No doubt is added if the user asked to join the rows.
        """
        if segmentation.doubt or not self._are_guessed_item_columns(item_columns):
            return segmentation
        if not self._words_may_be_alternatives(segmentation):
            return segmentation
        doubt = f"rows with the same {item_columns[0]!r} may make up a sentence"
        return replace(segmentation, doubt=doubt)

    def _words_may_be_alternatives(self, segmentation: Segmentation) -> bool:
        """Tell whether an item's words may be alternatives, such as "tea", "coffee" and "milk".

        Such words are the item's targets or people's completions, and do not form a sentence.
        """
        if segmentation.share_ending_as_sentences > 0.5:
            return False
        if self._another_column_has_prose:
            return True  # the prose may be a sentence that each of the words completes
        # One long run of words in lower case is more likely a text without punctuation.
        texts = segmentation.texts
        is_one_long_text = len(texts) == 1 and len(texts[0]) > MAX_ALTERNATIVES
        return segmentation.is_lowercase and not is_one_long_text

    def _without_item_columns(self) -> Segmentation | None:
        """Segment a table that has no known item column.

        Return all its rows as one text, or None if each row is scored alone. Raise `Undecided` if
        the rows may make up texts in some other way.
        """
        as_one_text = self._as_one_text()
        if as_one_text and not as_one_text.doubt:
            if self.user_asked_to_join:
                return as_one_text
            if self._is_running_text(as_one_text):
                self._raise_if_a_column_splits(as_one_text)
                return as_one_text
        if self._rows_may_stand_alone:
            return None
        self._raise_if_words_form_sentences()
        if segmentations := self._try_each_as_item_column(self._unrecognised_columns()):
            why = f"rows with the same {segmentations[0].item_columns[0]!r} may be one text"
            raise self._undecided(why, segmentations)
        if not self.user_asked_to_join:
            return None  # a list of words
        # The user asked to join the rows, but the one text is in doubt or cannot be made.
        if as_one_text:
            raise self._undecided(str(as_one_text.doubt), [as_one_text])
        why_joining_failed = self._join_failures[0]
        raise self._undecided(why_joining_failed, segmentations=[])

    def _as_one_text(self) -> Segmentation | None:
        """Join the rows by their positions, with no item column. Return None if that fails."""
        if not self._position_columns:
            return None
        segmentations = self._by_position_columns(item_columns=[])
        return segmentations[0] if segmentations else None

    def _is_running_text(self, segmentation: Segmentation) -> bool:
        """Tell whether numbered words are running text, and not a numbered list.

        The signs are a full stop, or else capitals together with a column named like "position".
        """
        if self._profile[self._text_column].count(Trait.ENDS_SENTENCE):
            return True
        is_named_position = column_names.fits(
            str(segmentation.position_column), column_names.EXPLICIT_POSITION
        )
        return is_named_position and not segmentation.is_lowercase

    def _raise_if_a_column_splits(self, as_one_text: Segmentation) -> None:
        """Raise `Undecided` if an unrecognised column could split the one text into several."""
        segmenter = self._segmenter(item_columns=[])  # the table has no known item column
        group_by = as_one_text.item_columns  # any that the search added, such as a condition
        splits = list(segmenter.split_by_unrecognised_column(group_by, as_one_text.position_column))
        if splits:
            why = str(splits[0].doubt)
            raise self._undecided(why, segmentations=[*splits, as_one_text])

    def _raise_if_words_form_sentences(self) -> None:
        """Raise `Undecided` if words that have no context look like running text."""
        column = self._profile[self._text_column]
        if column.shape != Shape.WORD or self._context_column:
            return
        sentence_end_share = column.share(Trait.ENDS_SENTENCE)
        if not MIN_SENTENCE_END_SHARE <= sentence_end_share <= MAX_SENTENCE_END_SHARE:
            return
        # Each participant's rows may be one text, so a participant column may serve as the item.
        participant_columns = column_names.named(self.other_columns, column_names.PARTICIPANT)
        by_item = self._try_each_as_item_column(
            [*self._unrecognised_columns(), *participant_columns]
        )
        without_items = self._without_position_column(item_columns=[])
        why = f"the words in {self._text_column!r} seem to make up sentences"
        raise self._undecided(why, [*by_item, *without_items])

    def _unrecognised_columns(self) -> list[str]:
        """List the other columns that are named like neither a position nor a participant."""
        known = [
            *self._position_columns,
            *column_names.named(self.other_columns, column_names.PARTICIPANT),
        ]
        return [name for name in self.other_columns if name not in known]

    def _try_each_as_item_column(self, columns: Sequence[str]) -> list[Segmentation]:
        """Try each column as the item, and list the segmentations that have no one-word text."""
        possible_items = [name for name in columns if self._may_be_item(name)]
        segmentations = []
        for name in possible_items[:MAX_TRIED]:
            segmentations += self._by_item_columns([name])
        # `_by_item_columns` may also offer all the rows as one text, which has no items.
        by_item = [segmentation for segmentation in segmentations if segmentation.item_columns]
        return [
            segmentation
            for segmentation in by_item
            if segmentation.texts and all(len(words) > 1 for words in segmentation.texts)
        ]

    def _may_be_item(self, column: str) -> bool:
        """Tell whether a column's values make several groups, of two rows or more on average."""
        max_items = len(self._words) // 2
        if not 1 < self._words.count_groups([column]) <= max_items:
            return False
        if self._position_columns:
            return True
        # With no positions to order them, an item's rows must also stand next to one another.
        return self._words.count_runs([column]) <= max_items

    def _undecided(self, why: str, segmentations: list[Segmentation]) -> InputError:
        """Return the `Undecided` that asks whether to join the rows, and by which segmentation.

        `why` is the reason for asking the user.
        """
        ranked = _likeliest_first(segmentations)
        joined = [self._as_options(segmentation) for segmentation in ranked[:MAX_OFFERED]]
        unjoined = self._unjoined_readings(why, offers_joining=bool(segmentations))
        is_joining_unlikely = ranked and _is_unlikely(ranked[0]) and self._another_column_has_prose
        # The joined readings come first, unless joining is unlikely.
        lead_count = UNJOINED_OFFERED_FIRST if is_joining_unlikely else 0
        readings = [*unjoined[:lead_count], *joined, *unjoined[lead_count:]]
        return Undecided(f"In {self._profile.table.name}, {why}", readings, ADVICE)

    def _unjoined_readings(self, why: str, offers_joining: bool) -> list[Keywords]:
        """List the readings that keep the rows separate, unless the user asked to join them.

        `why` is the reason for asking the user. `offers_joining` tells whether the user is also
        offered a reading that joins rows.
        """
        if self.user_asked_to_join:
            return []
        readings: list[Keywords] = []
        if self._another_column_has_prose:
            # That column may be the text, so offer each column that could be scored instead.
            text_column_readings = which_text_error(self._profile, self._options, why).forks
            readings += text_column_readings
        # Scoring each word alone is offered only beside a way to join. By itself it would mislead.
        if offers_joining:
            readings.append({"each_alone": True})
        return readings

    def _as_options(self, segmentation: Segmentation) -> Keywords:
        """Return the options that choose this segmentation."""
        options: Keywords = {}
        if segmentation.item_columns:
            options["item_column"] = list(segmentation.item_columns)
        options["position_column"] = segmentation.position_column or ""  # "" means the file's order
        # `each_alone=False` means: join by exactly these columns, and search for no others.
        # Without it, these options would lead to the same question again in three cases.
        needs_exact_columns = (
            self.user_asked_to_join  # they might be the very options that the user gave
            or segmentation.has_typos  # the search would find the same typos
            or not segmentation.item_columns  # the search would guess item columns
        )
        if needs_exact_columns:
            options["each_alone"] = False
        return options


def _with_doubt(segmentations: list[Segmentation], doubt: str) -> list[Segmentation]:
    """Give this doubt to each segmentation that has none yet."""
    return [
        replace(segmentation, doubt=segmentation.doubt or doubt) for segmentation in segmentations
    ]


def _likeliest_first(segmentations: list[Segmentation]) -> list[Segmentation]:
    """Sort the distinct segmentations by how often their texts end as sentences, highest first."""
    # Rounding makes near ties keep their order.
    return sorted(
        _distinct(segmentations),
        key=lambda segmentation: round(segmentation.share_ending_as_sentences, 1),
        reverse=True,
    )


def _is_unlikely(segmentation: Segmentation) -> bool:
    """Tell whether a segmentation has no items, or at most half its texts end as sentences."""
    return not segmentation.item_columns or segmentation.share_ending_as_sentences <= 0.5


def _by_counting_columns(segmenter: Segmenter) -> list[Segmentation]:
    """List the segmentations whose positions are an unrecognised column that counts 1, 2, 3."""
    segmentations = []
    for name in segmenter.counting_columns():
        segmentations += segmenter.by_position(name)
    return [
        replace(segmentation, doubt=f"{segmentation.position_column!r} may number the words")
        for segmentation in segmentations
    ]


def _distinct(segmentations: list[Segmentation]) -> list[Segmentation]:
    """Keep one segmentation for each set of texts.

    Prefer the first whose `doubt` is None. If all have one, keep the first.
    """
    by_texts: dict[frozenset[Words], Segmentation] = {}
    for segmentation in segmentations:
        texts = frozenset(segmentation.texts)
        earlier = by_texts.get(texts)
        if earlier is None or (earlier.doubt and not segmentation.doubt):
            by_texts[texts] = segmentation
    return list(by_texts.values())
