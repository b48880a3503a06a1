"""Deciding how a file is read, or else asking the user to choose among complete readings.

Where a file leaves a point open, `Undecided` is raised with "forks": the possible answers, each as
options such as {"header_row": 0}. The planner tries the forks, and any that follow from them, to
find "readings": sets of options that leave nothing open.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import NamedTuple

from inference.errors import InputError, OverLimit, Unavailable
from inference.files.ambiguity import AmbiguousFile, Candidate, Keywords, Undecided
from inference.files.entry import Entry
from inference.files.formats.any_format import read_file
from inference.files.formats.dataframes import Frame, read_frame
from inference.files.input_file import File
from inference.files.items import Items
from inference.files.layout.decide import decide
from inference.files.layout.profile import Profile
from inference.files.options import TableOptions, given_names
from inference.files.previews import bracketed_preview, shortened
from inference.files.row_entries import RowReader
from inference.files.spec import FileSpec
from inference.files.table import Table
from inference.limits import Limits
from inference.records import Context

Source = File | Frame
# The options that decide what a file's rows and cells are.
DIALECT = ("encoding", "delimiter", "header_row", "sheet", "quotes", "verbatim", "lines")
MAX_CANDIDATES = 4
MAX_FORKS_TRIED = 24  # for one question to the user
MAX_LISTED_COLUMNS = 30
LISTED_CELL_CHARACTERS = 24


class KeyedCandidate(NamedTuple):
    """A reading to offer the user, with a key by which duplicates are found."""

    key: str  # readings with the same `FileSpec` have the same key
    candidate: Candidate


@dataclass(frozen=True)
class FilePlan:
    """One complete reading of a file, ready to give its entries."""

    reader: RowReader
    items: Items | None  # if its rows are joined

    @property
    def table(self) -> Table:
        return self.reader.table

    @property
    def spec(self) -> FileSpec:
        return self.reader.spec

    def entries(self) -> Iterator[Entry]:
        return self.items.entries() if self.items else self.reader.entries()

    def first_entry(self) -> Entry:
        if self.items:  # `Items.entries()` would go through all the rows before it yields any
            return next(self.items.entries(indices=[0]))
        return next(self.reader.entries())

    def why_no_row_is_valid(self) -> str:
        """Return the message for a table whose rows all have errors, quoting the first row's."""
        first = self.first_entry()
        row = first.origin.row_number
        return f"No row of {self.table.name} can be used. Row {row}: {first.error}"

    def valid_entries(self) -> Iterator[Entry]:
        """Yield the entries without an error. If rows are joined, yield one for each text."""
        if self.items:  # rows are joined into texts
            return self.items.entries(indices=self.items.first_valid_row_of_each_item())
        return (entry for entry in self.reader.entries() if not entry.error)

    def entries_of_first_valid_row(self) -> list[Entry]:
        """Return the valid entries of the first row that has any, or [] if no row has."""
        max_entries_per_row = len(self.spec.texts)
        entries = list(islice(self.valid_entries(), max_entries_per_row))
        if not entries:
            return []
        # If some of that row's entries have errors, the slice has reached into later rows.
        row_number = entries[0].origin.row_number
        return [entry for entry in entries if entry.origin.row_number == row_number]


class Planner:
    """Plans how one file is read. Its table is profiled only once for each `DIALECT`."""

    def __init__(self, source: Source, context: Context, limits: Limits) -> None:
        self._source = source
        self._context = context
        self._limits = limits
        self._profiles: dict[tuple[object, ...], Profile] = {}  # by dialect
        # The next two fields are the state of a search for the ways to read an ambiguous file.
        self._forks_tried = 0  # how many sets of options ("forks") the search has tried
        self._no_valid_row_error: str | None = None  # from the first way that gave no valid row

    def plan(self, options: TableOptions) -> FilePlan:
        """Decide how the file is read, or raise `AmbiguousFile` if there are several ways."""
        try:
            return self._attempt(options)
        except Undecided as undecided:
            raise self._question(undecided, options) from None

    def profile(self, options: TableOptions) -> Profile:
        """Return the table's profile, with any nested fields that the options name as columns."""
        dialect = _dialect(options)
        if dialect not in self._profiles:
            self._profiles[dialect] = Profile.of(self._read(options))
        return self._profiles[dialect].with_fields(
            options.named_columns + given_names(options.group)
        )

    @property
    def columns(self) -> list[str]:
        """The columns and nested fields of the first table profiled, even if no plan was found."""
        for profile in self._profiles.values():
            if not profile.table.is_plain_text:  # a plain-text file has no columns of its own
                return profile.columns()
        return []

    def _read(self, options: TableOptions) -> Table:
        if isinstance(self._source, Frame):
            return read_frame(self._source)
        return read_file(self._source, options, self._limits)

    def _attempt(self, options: TableOptions) -> FilePlan:
        """Make the plan for these options, or raise `Undecided` at the first point left open."""
        profile = self.profile(options)
        spec = decide(profile, options, has_shared_context=bool(self._context))
        reader = RowReader(profile.table.with_fields(spec.used_columns), spec, self._context)
        if not spec.joined:
            return FilePlan(reader, None)
        items = Items(reader)
        if gap := items.gap:
            subject = f"item {gap.item!r:.40}" if gap.item else "the text"
            raise Undecided(
                f"In {reader.table.name}, {subject} has a gap before {spec.joined.position!r} "
                f"{gap.before:g}, where a region is absent or a word was trimmed",
                [{"gaps": "absent"}, {"gaps": "trimmed"}],
                "give `gaps`",
            )
        return FilePlan(reader, items)

    def _question(self, undecided: Undecided, options: TableOptions) -> InputError:
        """Return an `AmbiguousFile` that offers ways to read the file, or else a plain error."""
        # `_readings_after` updates these two fields as it searches.
        self._forks_tried = 0
        self._no_valid_row_error = None
        forks = _applicable_forks(undecided, options)  # each possible answer, as options to add
        readings = _choose_candidates([self._readings_after(options, fork) for fork in forks])
        if not readings:
            return InputError(self._no_valid_row_error or str(undecided))
        return AmbiguousFile(undecided.why, readings, self._first_cells(options))

    def _readings_after(
        self, earlier_options: TableOptions, fork: Keywords
    ) -> Iterator[KeyedCandidate]:
        """Yield each complete way to read the file after the options in `fork` are added.

        A fork is one possible answer to an `Undecided`. If another `Undecided` follows, its answers
        are tried too. A reading with no valid row is skipped, and the first such error is recorded.
        """
        self._forks_tried += 1
        if self._forks_tried > MAX_FORKS_TRIED:
            return
        try:
            options = replace(earlier_options, **fork)
            plan = self._attempt(options)
            first_row = plan.entries_of_first_valid_row()
        except Undecided as undecided:
            for next_fork in _applicable_forks(undecided, options):
                # A fork that changes no option would only raise the same question again.
                if replace(options, **next_fork) != options:
                    yield from self._readings_after(options, next_fork)
            return
        except (OverLimit, Unavailable):
            raise
        except InputError:  # this fork leads nowhere
            return
        if first_row:  # the reading works, so offer it with a preview of that row
            first_text = bracketed_preview(first_row, options.joiner)
            candidate = Candidate(_keywords(options), first_text)
            duplicate_key = repr(plan.spec.options)  # equal for forks that end in the same reading
            yield KeyedCandidate(key=duplicate_key, candidate=candidate)
        elif not self._no_valid_row_error:
            self._no_valid_row_error = plan.why_no_row_is_valid()

    def _first_cells(self, options: TableOptions) -> dict[str, str]:
        """Return each column's first filled cell, shortened. Nested fields replace their parent."""
        profile = self._profiles.get(_dialect(options))
        if not profile or profile.table.is_plain_text:
            return {}
        filled = [name for name in profile.columns() if profile[name].first_cell is not None]
        leaves = [name for name in filled if not profile.has_filled_fields(name)]
        return {
            name: shortened(str(profile[name].first_cell), LISTED_CELL_CHARACTERS)
            for name in leaves[:MAX_LISTED_COLUMNS]
        }


def _applicable_forks(undecided: Undecided, options: TableOptions) -> list[Keywords]:
    """Return the forks (sets of options that would settle `undecided`) that this task accepts.

    For example, {"lines": True} is dropped for pairs, because `PairOptions` has no field `lines`.
    """
    option_names = {field.name for field in fields(options)}
    return [fork for fork in undecided.forks if fork.keys() <= option_names]


def _choose_candidates(readings_by_fork: list[Iterator[KeyedCandidate]]) -> list[Candidate]:
    """Pick up to `MAX_CANDIDATES` distinct readings of a file to offer the user.

    A fork is one possible answer to an `Undecided`, and each iterator lazily yields the readings
    that one fork leads to. The likeliest fork comes first, and the result keeps that order.
    """
    chosen_by_fork: list[list[Candidate]] = [[] for _ in readings_by_fork]
    seen: set[str] = set()
    # Each fork first gets one place, and then the likeliest forks fill the places that are left.
    for quota in (1, MAX_CANDIDATES):
        for readings, chosen in zip(readings_by_fork, chosen_by_fork, strict=True):
            while len(chosen) < quota and len(seen) < MAX_CANDIDATES:
                unseen = next((reading for reading in readings if reading.key not in seen), None)
                if unseen is None:
                    break
                seen.add(unseen.key)
                chosen.append(unseen.candidate)
    return [candidate for chosen in chosen_by_fork for candidate in chosen]


def _dialect(options: TableOptions) -> tuple[object, ...]:
    """Return the values of the `DIALECT` options, as a cache key."""
    non_defaults = options.non_defaults
    return tuple(non_defaults.get(name) for name in DIALECT)


def _keywords(options: TableOptions) -> Keywords:
    """Return the options as one would type them, with a single column as just its name."""
    return {name: _as_typed(value) for name, value in options.non_defaults.items()}


def _as_typed(value: object) -> object:
    """Return an option's value as a user would type it: ("a",) -> "a", ("a", "b") -> ["a", "b"]."""
    if not isinstance(value, tuple):
        return value
    return value[0] if len(value) == 1 else list(value)
