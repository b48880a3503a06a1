"""Deciding whether a table's rows are words or regions, and which of them make up a text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from inference.errors import InputError
from inference.files.ambiguity import Keywords, Undecided
from inference.files.cell_values import Shape
from inference.files.layout import column_names
from inference.files.layout.candidates import which_text
from inference.files.layout.profile import MOST_VALUES, Profile, Trait
from inference.files.layout.segmentation import Cut, Cutter, is_broken_off
from inference.files.layout.word_table import WordTable
from inference.files.options import TextOptions
from inference.files.spec import Joined

MOST_TRIED = 8  # columns of unknown names
ADVICE = "mend that, give `item_column` and `position_column`, or use `each_alone=True`"


def joined_rows(
    profile: Profile, options: TextOptions, text: str, context: str | None
) -> Joined | None:
    """Give None if each row is a text of its own."""
    if options.each_alone:
        return None
    layout = _Layout(profile, options, text, context)
    if not (layout.is_asked or layout.holds_parts):
        return None
    cut = layout.only_cut()
    if cut is None:
        return None
    regions = column_names.first_named(layout.free, column_names.REGION)
    return Joined(cut.items, cut.position, options.gaps, options.attach_punctuation, regions)


class _Layout:
    def __init__(
        self, profile: Profile, options: TextOptions, text: str, context: str | None
    ) -> None:
        self._profile, self._options, self._text = profile, options, text
        self._context = context
        self.free = [name for name in profile.table.columns if name not in (text, context)]
        self._is_exact = options.each_alone is False
        self.is_asked = bool(options.item_column or options.position_column or self._is_exact)
        self._positions = [options.position_column] if options.position_column else []
        if options.position_column is None:
            numbered = column_names.named(self.free, column_names.POSITION)
            self._positions = [
                n for n in numbered if profile[n].shape.is_key and n not in options.item_column
            ]
        self._problems: list[str] = []

    @property
    def _item_choices(self) -> list[Sequence[str]]:
        if self._options.item_column or self._is_exact:
            return [self._options.item_column]
        free = [name for name in self.free if name not in self._positions]
        return [
            [name]
            for name in column_names.named(free, column_names.ITEM)
            or column_names.named(free, column_names.TRIAL)
        ]

    @property
    def holds_parts(self) -> bool:
        """Tell whether the cells may be words or regions, and not whole texts."""
        column = self._profile[self._text]
        if column_names.fits(self._text, column_names.PART) or column.shape == Shape.WORD:
            return True
        has_regions = self._item_choices and (
            self._positions or column_names.named(self.free, column_names.PART)
        )
        are_whole = column.share(Trait.ENDS_SENTENCE) >= 0.8 or "sent" in self._text.casefold()
        return bool(has_regions) and not are_whole

    def only_cut(self) -> Cut | None:
        """Find the one way to cut the rows into texts, and ask if there are several."""
        choices = self._item_choices
        if not choices:
            return self._without_items()
        cuts = [cut for items in choices for cut in self._cuts(items)]
        is_a_list = not self.is_asked and any(cut.is_list for cut in cuts)
        if is_a_list:
            cuts = [cut for cut in cuts if not cut.is_list]
        if not cuts and (is_a_list or not self._problems):
            self._check_no_sentences()
            return None
        cuts = _distinct(cuts)
        if len(cuts) == 1 and not cuts[0].doubt:
            return cuts[0]
        doubts = [cut.doubt for cut in cuts if cut.doubt]
        if len(cuts) > 1 and not doubts:
            first, second = (" and ".join(map(repr, cut.items)) for cut in cuts[:2])
            doubts = [f"{first} and {second} cut the words into different texts"]
        raise self._question([*doubts, *self._problems][0], cuts)

    @cached_property
    def _words(self) -> WordTable:
        return WordTable.of(next(self._profile.table.valid_cells(may_hold=True)), self._text)

    def _cutter(self, items: Sequence[str], position: str | None = None) -> Cutter:
        words = self._words.having([*items[:1], *filter(None, [position])])
        return Cutter(self._profile, words, items, self._is_exact)

    def _cuts(self, items: Sequence[str]) -> list[Cut]:
        """List the likely cuts by these items. Rows that have contexts of their own have none."""
        if items and not self.is_asked and self._is_mostly_empty(items[0]):
            self._problems.append(f"most rows have no {items[0]!r}; fill it in for every row")
            return []
        problems: list[str] = []
        found: list[list[Cut]] = []
        for position in self._positions:
            cutter = self._cutter(items, position)
            if self._context and not self.is_asked and cutter.words.varies(self._context, items):
                return []
            cuts = cutter.by_position(position)
            if not cuts:
                problems.append(str(cutter.problem))
                continue
            if problems:  # a likelier column of positions tells of other texts
                cuts = [replace(cut, doubt=cut.doubt or problems[0]) for cut in cuts]
            found.append([*self._rivals_by_position(cutter, cuts[0]), *cuts])
            if cuts[-1].items == tuple(items):
                break
        if found:  # the positions that take the fewest other columns are these items' own
            return min(found, key=lambda cuts: len(cuts[-1].items))
        if problems:
            self._problems += problems
            return []
        return [] if self._context and not self.is_asked else self._cuts_in_file_order(items)

    def _is_mostly_empty(self, item: str) -> bool:
        """Tell whether only each item's first row names it."""
        column = self._profile[item]
        is_named_once = len(column.values) >= min(column.filled, MOST_VALUES)
        return 0 < 2 * column.filled <= self._profile.table.row_count and is_named_once

    def _rivals_by_position(self, cutter: Cutter, cut: Cut) -> list[Cut]:
        rivals = list(filter(None, [cutter.by_condition(cut)]))
        if self._options.gaps != "trimmed" and (shorter := cutter.shorter_version(cut)):
            rivals.append(shorter)
        if cut.items and not self.is_asked and is_broken_off(cut.texts):
            doubt = "a sentence goes on from one item to the next"
            wholes = self._cutter([], cut.position).by_position(str(cut.position))
            rivals += [replace(whole, doubt=doubt) for whole in wholes if not whole.items]
        return rivals

    def _cuts_in_file_order(self, items: Sequence[str]) -> list[Cut]:
        cutter = self._cutter(items)
        cut = cutter.in_file_order()
        if cut and (cut.is_list or self._is_exact):
            return [cut]
        rivals = [] if self._options.position_column == "" else self._by_counting_columns(cutter)
        if any(map(cutter.has_gaps, rivals)):  # the file's order would hide a missing word
            return rivals
        rivals += cutter.finer(cut.items if cut else items, None)
        if not cut:
            self._problems.append(str(cutter.problem))
            return rivals
        if items and not (self.is_asked or cut.doubt) and self._may_be_alternatives(cut):
            cut = replace(cut, doubt=f"rows with the same {items[0]!r} may make up a sentence")
        return [*(each for each in rivals if set(each.texts) != set(cut.texts)), cut]

    def _by_counting_columns(self, cutter: Cutter) -> list[Cut]:
        cuts = [cut for name in cutter.counting_columns() for cut in cutter.by_position(name)]
        return [replace(cut, doubt=f"{cut.position!r} may number the words") for cut in cuts]

    def _may_be_alternatives(self, cut: Cut) -> bool:
        """Words that make no sentence may be an item's targets, or the endings that people gave."""
        if cut.share_finished > 0.5:
            return False
        are_small = all("".join(words).islower() for words in cut.texts)
        are_few = all(len(words) <= 4 for words in cut.texts)
        has_prose = bool(self._profile.prose(without=[self._text]))
        return has_prose or (are_small and (are_few or len(cut.texts) > 1))

    def _without_items(self) -> Cut | None:
        """Numbered words of one text are joined, and a list of words is left as it is."""
        whole = next(iter(self._cuts([])), None) if self._positions else None
        if whole and not whole.doubt and (self.is_asked or self._is_one_text(whole)):
            finer = [] if self.is_asked else [*self._cutter([]).finer(whole.items, whole.position)]
            if not finer:
                return whole
            raise self._question(str(finer[0].doubt), [*finer, whole])
        if self._context and not self.is_asked:
            return None
        self._check_no_sentences()
        if cuts := self._by_any_column(self._unknown_columns()):
            raise self._question(f"rows with the same {cuts[0].items[0]!r} may be one text", cuts)
        if whole and self.is_asked:
            raise self._question(str(whole.doubt), [whole])
        if self.is_asked:
            raise self._question(self._problems[0], [])
        return None

    def _is_one_text(self, cut: Cut) -> bool:
        if self._profile[self._text].count(Trait.ENDS_SENTENCE):
            return True
        is_small = all("".join(words).islower() for words in cut.texts)
        return column_names.fits(str(cut.position), column_names.POSITION[:1]) and not is_small

    def _check_no_sentences(self) -> None:
        """Ask before words are scored alone, if some of them end in full stops."""
        column = self._profile[self._text]
        if column.shape != Shape.WORD or self._context:
            return
        if 0.01 <= column.share(Trait.ENDS_SENTENCE) <= 0.5:
            participants = column_names.named(self.free, column_names.PARTICIPANT)
            cuts = self._by_any_column([*self._unknown_columns(), *participants])
            cuts += self._cuts_in_file_order([])
            raise self._question(f"the words in {self._text!r} seem to make up sentences", cuts)

    def _unknown_columns(self) -> list[str]:
        known = [*self._positions, *column_names.named(self.free, column_names.PARTICIPANT)]
        return [name for name in self.free if name not in known]

    def _by_any_column(self, columns: Sequence[str]) -> list[Cut]:
        """List the cuts that take one of these columns for the item."""
        words = self._words
        repeating = [name for name in columns if 1 < words.count([name]) <= len(words) // 2]
        if not self._positions:  # an item's rows must then stand together, for each participant
            repeating = [name for name in repeating if words.count_runs([name]) <= len(words) // 2]
        cuts = [cut for name in repeating[:MOST_TRIED] for cut in self._cuts([name])]
        return [cut for cut in cuts if cut.items and min(map(len, cut.texts), default=0) > 1]

    def _question(self, why: str, cuts: list[Cut]) -> InputError:
        """Offer first the cuts whose texts end as sentences do."""
        ranked = sorted(_distinct(cuts), key=lambda cut: -round(cut.share_finished, 1))
        forks = [self._as_options(cut) for cut in ranked[:3]]
        # Words that plainly belong together are never offered alone as the only way out.
        alone: list[Keywords] = [{"each_alone": True}] if cuts and not self.is_asked else []
        if self._profile.prose(without=[self._text]) and not self.is_asked:
            alone = [*which_text(self._profile, self._options, why).forks, *alone]
            if ranked and (ranked[0].share_finished <= 0.5 or not ranked[0].items):
                forks, alone = alone[:2], [*forks, *alone[2:]]
        return Undecided(f"In {self._profile.table.name}, {why}", [*forks, *alone], ADVICE)

    def _as_options(self, cut: Cut) -> Keywords:
        options: Keywords = {"item_column": [*cut.items]} if cut.items else {}
        options["position_column"] = cut.position or ""
        if self.is_asked or cut.has_slips or not cut.items:  # the columns alone would not settle it
            options["each_alone"] = False
        return options


def _distinct(cuts: list[Cut]) -> list[Cut]:
    """Keep the first of the cuts that give the same texts, unless a later one is beyond doubt."""
    kept: dict[frozenset[tuple[str, ...]], Cut] = {}
    for cut in cuts:
        texts = frozenset(cut.texts)
        if texts not in kept or (kept[texts].doubt and not cut.doubt):
            kept[texts] = cut
    return list(kept.values())
