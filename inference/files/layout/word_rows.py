"""Deciding whether a table's rows are words or regions, and which of them make up a text.

An "item" column says which text a row belongs to, and a "position" column orders a text's words. A
`Segmentation` is one choice of those columns, with the texts that result. Its `doubt` is a reason
to ask the user, by raising `Undecided`, and its "rivals" are the other segmentations that the
question offers.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import which_text
from inference.files.layout.profile import MAX_VALUES, USUALLY, Profile, Trait
from inference.files.layout.segmentation import Segmentation, Segmenter, is_broken_off
from inference.files.layout.word_table import Words, WordTable
from inference.files.options import TextOptions
from inference.files.spec import Joined, quoted_names

MAX_TRIED = 8  # columns of unknown names
MAX_OFFERED = 3  # segmentations in one question
MAX_ALTERNATIVES = 4  # an item with no more words may list alternatives, and not a sentence
ADVICE = "mend that, give `item_column` and `position_column`, or use `each_alone=True`"


def how_rows_join(
    profile: Profile, options: TextOptions, text: str, context: str | None
) -> Joined | None:
    """Decide how rows of words make up texts. Return None if each row is a text of its own.

    `text` and `context` are names of columns.
    """
    if options.each_alone:
        return None
    search = _SegmentationSearch(profile, options, text, context)
    if not (search.user_asked_to_join or search.may_hold_parts):
        return None
    segmentation = search.only_segmentation()
    if segmentation is None:
        return None
    return Joined(
        items=segmentation.items,
        position=segmentation.position,
        gaps=options.gaps,
        attach_punctuation=options.attach_punctuation,
        region_names=column_names.first_named(search.free, column_names.REGION),
    )


class _SegmentationSearch:
    """Tries the columns that could be a table's items and positions, and weighs the results."""

    def __init__(
        self, profile: Profile, options: TextOptions, text: str, context: str | None
    ) -> None:
        self._profile = profile
        self._options = options
        self._text = text
        self._context = context
        self.free = [name for name in profile.table.columns if name not in (text, context)]
        self._is_exact = options.each_alone is False  # join by just the user's columns
        self.user_asked_to_join = bool(
            options.item_column or options.position_column or self._is_exact
        )
        self._positions = self._position_columns()
        self._problems: list[str] = []  # why some choices of columns give no segmentation

    def _position_columns(self) -> list[str]:
        """List the columns that may order an item's words, the likeliest first."""
        if self._options.position_column is not None:
            return [self._options.position_column] if self._options.position_column else []
        return [
            name
            for name in column_names.named(self.free, column_names.POSITION)
            if self._profile[name].shape.is_key and name not in self._options.item_column
        ]

    @property
    def _item_choices(self) -> list[Sequence[str]]:
        """The sets of item columns to try: the user's, or else each column named like an item."""
        if self._options.item_column or self._is_exact:
            return [self._options.item_column]
        free = [name for name in self.free if name not in self._positions]
        items = column_names.named(free, column_names.ITEM)
        return [[name] for name in items or column_names.named(free, column_names.TRIAL)]

    @property
    def _may_follow_own_contexts(self) -> bool:
        """Whether each row may be meant to follow its context, and not the rows before it."""
        return bool(self._context) and not self.user_asked_to_join

    @property
    def _has_other_prose(self) -> bool:
        return bool(self._profile.prose_columns(without=[self._text]))

    @property
    def may_hold_parts(self) -> bool:
        """Whether the cells may be words or regions, and not whole texts."""
        column = self._profile[self._text]
        if column_names.fits(self._text, column_names.PART) or column.shape == Shape.WORD:
            return True
        if column.share(Trait.ENDS_SENTENCE) >= USUALLY or "sent" in self._text.casefold():
            return False  # they are whole sentences
        # Unfinished phrases may be regions, if other columns name their item and their part.
        columns_of_parts = self._positions or column_names.named(self.free, column_names.PART)
        return bool(self._item_choices and columns_of_parts)

    def only_segmentation(self) -> Segmentation | None:
        """Return the one way to join the rows into texts, or None if each row stands alone.

        Ask if there are several ways, or if the only one is in doubt.
        """
        if not self._item_choices:
            return self._without_items()
        segmentations: list[Segmentation] = []
        for items in self._item_choices:
            segmentations += self._by_items(items)
        # If by some column each item has just one word, the rows may be a list of words.
        may_be_word_list = not self.user_asked_to_join and any(
            way.is_word_list for way in segmentations
        )
        if may_be_word_list:
            segmentations = [way for way in segmentations if not way.is_word_list]
        has_problem_to_report = bool(self._problems) and not may_be_word_list
        if not segmentations and not has_problem_to_report:  # there is nothing to join
            self._check_no_sentences()
            return None
        segmentations = _distinct(segmentations)
        if len(segmentations) == 1 and not segmentations[0].doubt:
            return segmentations[0]
        raise self._question(self._why_ask(segmentations), segmentations)

    def _why_ask(self, segmentations: list[Segmentation]) -> str:
        """Return the reason for asking: a doubt, two different results, or why none was found."""
        for segmentation in segmentations:
            if segmentation.doubt:
                return segmentation.doubt
        if len(segmentations) > 1:
            first, second = (quoted_names(way.items) for way in segmentations[:2])
            return f"{first} and {second} cut the words into different texts"
        return self._problems[0]

    @cached_property
    def _words(self) -> WordTable:
        table = self._profile.table.with_fields([self._text])
        return WordTable.of(next(table.valid_cells(in_memory=True)), self._text)

    def _segmenter(self, items: Sequence[str], position: str | None = None) -> Segmenter:
        """Make a segmenter of the rows that have an item and a position."""
        # The first column names the item. The others, such as a condition, may be empty.
        must_be_filled = list(items[:1])
        if position:
            must_be_filled.append(position)
        return Segmenter(self._profile, self._words.having(must_be_filled), items, self._is_exact)

    def _by_items(self, items: Sequence[str]) -> list[Segmentation]:
        """List the likely segmentations by these item columns.

        There are none if each row seems to follow its own context, and not the rows before it.
        """
        if items and not self.user_asked_to_join and self._is_only_in_first_rows(items[0]):
            self._problems.append(f"most rows have no {items[0]!r}; fill it in for every row")
            return []
        if self._positions:
            return self._by_positions(items)
        if self._may_follow_own_contexts:
            return []
        return self._in_file_order(items)

    def _is_only_in_first_rows(self, item: str) -> bool:
        """Tell whether only each item's first row names it, as in 1, "", "", 2, "", ""."""
        column = self._profile[item]
        is_mostly_empty = 0 < 2 * column.filled_count <= self._profile.table.row_count
        # `values` stops growing near `MAX_VALUES`, so that many distinct ones will do.
        has_no_repeats = len(column.values) >= min(column.filled_count, MAX_VALUES)
        return is_mostly_empty and has_no_repeats

    def _by_positions(self, items: Sequence[str]) -> list[Segmentation]:
        """Try each position column with these items, and list the best one's segmentations."""
        problems: list[str] = []
        per_position: list[list[Segmentation]] = []
        for position in self._positions:
            segmenter = self._segmenter(items, position)
            if self._may_follow_own_contexts and segmenter.words.varies(str(self._context), items):
                return []  # the context changes within an item, so each row follows its own
            segmentations = segmenter.by_position(position)
            if not segmentations:
                problems.append(str(segmenter.problem))
                continue
            if problems:  # a likelier position column failed, so this one is in doubt
                segmentations = [
                    replace(way, doubt=way.doubt or problems[0]) for way in segmentations
                ]
            per_position.append([*self._rivals_of(segmenter, segmentations[0]), *segmentations])
            if segmentations[-1].items == tuple(items):
                break  # it needs no extra item column, so no later one can be better
        if not per_position:
            self._problems += problems
            return []
        # The best position column needs the fewest extra item columns to give one word a position.
        return min(per_position, key=lambda segmentations: len(segmentations[-1].items))

    def _rivals_of(self, segmenter: Segmenter, segmentation: Segmentation) -> list[Segmentation]:
        """List the finer and coarser segmentations that may be meant in place of this one."""
        rivals = []
        if by_condition := segmenter.by_condition(segmentation):
            rivals.append(by_condition)
        if self._options.gaps != "trimmed":  # or else the user has explained any skipped position
            by_version = segmenter.by_shorter_version(segmentation)
            if by_version:
                rivals.append(by_version)
        # The items may be only pieces of one text, so offer to ignore them.
        if segmentation.items and not self.user_asked_to_join and is_broken_off(segmentation.texts):
            doubt = "a sentence goes on from one item to the next"
            position = str(segmentation.position)
            without_items = self._segmenter([], position).by_position(position)
            rivals += [replace(way, doubt=doubt) for way in without_items if not way.items]
        return rivals

    def _in_file_order(self, items: Sequence[str]) -> list[Segmentation]:
        """List the segmentations for a table that has no known position column.

        If the file's order gives one, it comes last, after any rivals that give other texts.
        """
        segmenter = self._segmenter(items)
        in_order = segmenter.in_file_order()
        if in_order and (in_order.is_word_list or self._is_exact):
            return [in_order]  # there is nothing to join, or the user chose the columns
        rivals = []
        if self._options.position_column != "":  # "" asks for the file's order
            rivals = _by_counting_columns(segmenter)
        if any(map(segmenter.has_gaps, rivals)):  # the file's order would hide a missing word
            return rivals
        keys = in_order.items if in_order else items  # `in_order` may have added columns
        rivals += segmenter.finer(keys, position=None)
        if not in_order:
            self._problems.append(str(segmenter.problem))
            return rivals
        may_doubt = items and not self.user_asked_to_join and not in_order.doubt
        if may_doubt and self._may_be_alternatives(in_order):
            doubt = f"rows with the same {items[0]!r} may make up a sentence"
            in_order = replace(in_order, doubt=doubt)
        rivals = [rival for rival in rivals if set(rival.texts) != set(in_order.texts)]
        return [*rivals, in_order]

    def _may_be_alternatives(self, segmentation: Segmentation) -> bool:
        """Tell whether an item's words make no sentence, as "tea", "coffee" and "milk" do not.

        They may be the item's targets, or the endings that people gave.
        """
        if segmentation.share_finished > 0.5:
            return False
        if self._has_other_prose:
            return True  # that column may hold the sentence that they belong to
        # One long run of words in lower case is more likely a text without punctuation.
        texts = segmentation.texts
        is_one_long_text = len(texts) == 1 and len(texts[0]) > MAX_ALTERNATIVES
        return segmentation.is_lowercase and not is_one_long_text

    def _without_items(self) -> Segmentation | None:
        """Decide for a table with no known item column: it is one text, or None for a word list.

        Ask if a column of any other name may divide the words into texts.
        """
        # All the rows as one text, which needs a column of positions.
        whole = next(iter(self._by_items([])), None) if self._positions else None
        if whole and not whole.doubt:
            if self.user_asked_to_join:
                return whole
            if self._is_one_text(whole):
                self._check_no_finer(whole)
                return whole
        if self._may_follow_own_contexts:
            return None
        self._check_no_sentences()
        if segmentations := self._by_any_column(self._unknown_columns()):
            why = f"rows with the same {segmentations[0].items[0]!r} may be one text"
            raise self._question(why, segmentations)
        if not self.user_asked_to_join:
            return None  # a list of words
        # The user asked to join the rows, but the one text is in doubt or cannot be made.
        if whole:
            raise self._question(str(whole.doubt), [whole])
        raise self._question(self._problems[0], [])

    def _is_one_text(self, segmentation: Segmentation) -> bool:
        """Tell whether numbered words are running text, and not a numbered list.

        The signs are a full stop, or else capitals together with a column named like "position".
        """
        if self._profile[self._text].count(Trait.ENDS_SENTENCE):
            return True
        is_named_position = column_names.fits(
            str(segmentation.position), column_names.EXPLICIT_POSITION
        )
        return is_named_position and not segmentation.is_lowercase

    def _check_no_finer(self, whole: Segmentation) -> None:
        """Ask if a column of any name may divide the table's one text into several."""
        finer = list(self._segmenter([]).finer(whole.items, whole.position))
        if finer:
            raise self._question(str(finer[0].doubt), [*finer, whole])

    def _check_no_sentences(self) -> None:
        """Ask before words are scored alone with no context, if 1% to 50% end a sentence."""
        column = self._profile[self._text]
        if column.shape != Shape.WORD or self._context:
            return
        some_end_sentences = 0.01 <= column.share(Trait.ENDS_SENTENCE) <= 0.5
        if some_end_sentences:
            participants = column_names.named(self.free, column_names.PARTICIPANT)
            segmentations = self._by_any_column([*self._unknown_columns(), *participants])
            segmentations += self._in_file_order([])
            why = f"the words in {self._text!r} seem to make up sentences"
            raise self._question(why, segmentations)

    def _unknown_columns(self) -> list[str]:
        """List the free columns that are named like neither a position nor a participant."""
        known = [*self._positions, *column_names.named(self.free, column_names.PARTICIPANT)]
        return [name for name in self.free if name not in known]

    def _by_any_column(self, columns: Sequence[str]) -> list[Segmentation]:
        """Try each column as the item, and list the segmentations that have no one-word text."""
        possible_items = [name for name in columns if self._may_be_item(name)]
        segmentations = []
        for name in possible_items[:MAX_TRIED]:
            segmentations += self._by_items([name])
        # `_by_items` may also offer all the rows as one text, which has no items.
        by_item = [segmentation for segmentation in segmentations if segmentation.items]
        return [way for way in by_item if min(map(len, way.texts), default=0) > 1]

    def _may_be_item(self, column: str) -> bool:
        """Tell whether a column's values make several groups, of two rows or more on average."""
        max_items = len(self._words) // 2
        if not 1 < self._words.count_groups([column]) <= max_items:
            return False
        if self._positions:
            return True
        # With no positions to order them, an item's rows must also stand next to one another.
        return self._words.count_runs([column]) <= max_items

    def _question(self, why: str, segmentations: list[Segmentation]) -> InputError:
        """Return the `Undecided` that offers these segmentations, and ways to join no rows.

        The segmentations whose texts most often end as sentences come first. But if even the best
        is unlikely and another column holds prose, two ways to join no rows go before them.
        """
        ranked = sorted(_distinct(segmentations), key=lambda way: -round(way.share_finished, 1))
        joined = [self._as_options(way) for way in ranked[:MAX_OFFERED]]
        unjoined = self._unjoined_readings(why, can_join=bool(segmentations))
        forks = [*joined, *unjoined]
        # The best is unlikely if at most half its texts end as sentences, or it has no items.
        is_joining_unlikely = ranked and (ranked[0].share_finished <= 0.5 or not ranked[0].items)
        if is_joining_unlikely and self._has_other_prose:
            forks = [*unjoined[:2], *joined, *unjoined[2:]]
        return Undecided(f"In {self._profile.table.name}, {why}", forks, ADVICE)

    def _unjoined_readings(self, why: str, can_join: bool) -> list[Keywords]:
        """List the readings that join no rows, unless the user asked to join them.

        `can_join` tells whether the question also offers a segmentation.
        """
        if self.user_asked_to_join:
            return []
        readings: list[Keywords] = []
        if self._has_other_prose:
            readings += which_text(self._profile, self._options, why).forks
        if can_join:  # else scoring each word alone could be the only offer, and mislead
            readings.append({"each_alone": True})
        return readings

    def _as_options(self, segmentation: Segmentation) -> Keywords:
        """Return the options that choose this segmentation."""
        options: Keywords = {}
        if segmentation.items:
            options["item_column"] = list(segmentation.items)
        options["position_column"] = segmentation.position or ""
        if self.user_asked_to_join or segmentation.has_typos or not segmentation.items:
            options["each_alone"] = False  # the columns alone would not settle it
        return options


def _by_counting_columns(segmenter: Segmenter) -> list[Segmentation]:
    """List the segmentations whose positions are a column of any name that counts 1, 2, 3."""
    segmentations = []
    for name in segmenter.counting_columns():
        segmentations += segmenter.by_position(name)
    return [replace(way, doubt=f"{way.position!r} may number the words") for way in segmentations]


def _distinct(segmentations: list[Segmentation]) -> list[Segmentation]:
    """Keep one segmentation for each set of texts: the first without a doubt, or else the first."""
    by_texts: dict[frozenset[Words], Segmentation] = {}
    for segmentation in segmentations:
        texts = frozenset(segmentation.texts)
        if texts not in by_texts or (by_texts[texts].doubt and not segmentation.doubt):
            by_texts[texts] = segmentation
    return list(by_texts.values())
