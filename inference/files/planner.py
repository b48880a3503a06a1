"""Deciding once how a file is read, or else asking one question with complete answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from inference.errors import InputError, OverLimit, Unavailable
from inference.files.ambiguity import AmbiguousFile, Candidate, Keywords, Undecided
from inference.files.entry import Entry
from inference.files.formats.any_format import read_file
from inference.files.formats.dataframes import Frame, read_frame
from inference.files.input_file import File
from inference.files.items import Items
from inference.files.layout.decide import decide
from inference.files.layout.profile import Profile
from inference.files.options import TableOptions
from inference.files.previews import bracketed, shortened
from inference.files.row_entries import RowReader
from inference.files.spec import FileSpec
from inference.files.table import Table
from inference.limits import Limits

Source = File | Frame
DIALECT = ("encoding", "delimiter", "header_row", "sheet", "quotes", "verbatim", "lines")
MOST_CANDIDATES = 4
MOST_ATTEMPTS = 24  # to complete a reading, for one question
MOST_LISTED = 30  # columns


@dataclass(frozen=True)
class FilePlan:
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

    def why_no_row_is_valid(self) -> str:
        first = next(self.entries())
        row = first.origin.row_number
        return f"No row of {self.table.name} can be used. Row {row}: {first.error}"

    def valid_entries(self) -> Iterator[Entry]:
        """Yield the entries without an error. Of a table of words, only each item's first."""
        if self.items:
            return self.items.entries(self.items.openings())
        return (entry for entry in self.reader.entries() if not entry.error)


class Planner:
    """Reads a file's table once for each dialect, however many readings are tried on it."""

    def __init__(self, source: Source, context: Any, limits: Limits) -> None:
        self._source, self._context, self._limits = source, context, limits
        self._profiles: dict[tuple[Any, ...], Profile] = {}
        self._attempts = 0
        self._row_fault: str | None = None  # why the likeliest reading has no row to score

    def plan(self, options: TableOptions) -> FilePlan:
        """Raises `AmbiguousFile` if the file can be read in several ways."""
        try:
            return self._attempt(options)
        except Undecided as undecided:
            raise self._question(undecided, options) from None

    def profile(self, options: TableOptions) -> Profile:
        dialect = _dialect(options)
        if dialect not in self._profiles:
            self._profiles[dialect] = Profile(self._read(options))
        named = [*options.named_columns, *filter(None, [options.group])]
        return self._profiles[dialect].with_fields(named)

    @property
    def columns(self) -> list[str]:
        """List the columns and nested fields that were seen, whether or not a plan was found."""
        seen = [each for each in self._profiles.values() if not each.table.is_plain]
        return seen[0].columns() if seen else []

    def _read(self, options: TableOptions) -> Table:
        if isinstance(self._source, Frame):
            return read_frame(self._source)
        return read_file(self._source, options, self._limits)

    def _attempt(self, options: TableOptions) -> FilePlan:
        profile = self.profile(options)
        spec = decide(profile, options, bool(self._context))
        reader = RowReader(profile.table.with_fields(spec.used), spec, self._context)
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
        """Complete the forks. Each gets one place, and the likeliest get those that are left."""
        self._attempts, self._row_fault = 0, None
        branches = [self._completions(options, fork) for fork in undecided.forks]
        taken: list[list[Candidate]] = [[] for _ in branches]
        seen: set[str] = set()
        turns = list(zip(branches, taken, strict=True))
        for branch, own in turns + [turn for turn in turns for _ in range(MOST_CANDIDATES)]:
            if len(seen) == MOST_CANDIDATES:
                break
            for key, candidate in branch:
                if key not in seen:
                    seen.add(key)
                    own.append(candidate)
                    break
        if not seen:
            return InputError(self._row_fault or str(undecided))
        readings = [candidate for own in taken for candidate in own]
        return AmbiguousFile(undecided.why, readings, self._first_cells(options))

    def _completions(self, given: TableOptions, fork: Keywords) -> Iterator[tuple[str, Candidate]]:
        """Yield the complete readings down one fork, each with a key that tells it from others."""
        self._attempts += 1
        if self._attempts > MOST_ATTEMPTS:
            return
        try:
            options = replace(given, **fork)
            plan = self._attempt(options)
            opening = list(islice(plan.valid_entries(), len(plan.spec.texts)))
        except Undecided as further:
            for each in further.forks:
                if replace(options, **each) != options:
                    yield from self._completions(options, each)
            return
        except (OverLimit, Unavailable):
            raise
        except InputError:  # this fork leads nowhere
            return
        if opening:
            row = opening[0].origin.row_number
            shown = bracketed([e for e in opening if e.origin.row_number == row], options.joiner)
            yield repr(plan.spec.options), Candidate(_keywords(options), shown)
        elif not self._row_fault:
            self._row_fault = plan.why_no_row_is_valid()

    def _first_cells(self, options: TableOptions) -> dict[str, str]:
        profile = self._profiles.get(_dialect(options))
        if not profile or profile.table.is_plain:
            return {}
        filled = [name for name in profile.columns() if profile[name].first is not None]
        leaves = [
            name for name in filled if not any(n.startswith(f"{name}.") for n in filled[:200])
        ]
        return {name: shortened(str(profile[name].first), 24) for name in leaves[:MOST_LISTED]}


def _dialect(options: TableOptions) -> tuple[Any, ...]:
    """Give the options that decide what a file's rows and cells are."""
    return tuple(options.given.get(name) for name in DIALECT)


def _keywords(options: TableOptions) -> Keywords:
    """Give the options as one would type them, with a single column as just its name."""
    return {name: _as_typed(value) for name, value in options.given.items()}


def _as_typed(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return value[0] if len(value) == 1 else list(value)
