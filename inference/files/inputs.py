"""The one door for files. How each was read, or why it cannot be, is known before any is scored."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

from inference.errors import InputError, OverLimit
from inference.files.ambiguity import Keywords
from inference.files.entry import Entry
from inference.files.formats.size_limits import check_sizes
from inference.files.input_file import File
from inference.files.items import Items, Repeats
from inference.files.layout.multiple_choice import holds_a_test
from inference.files.layout.pairs import named_sides
from inference.files.options import FileOptions, TableOptions, TextOptions
from inference.files.planner import FilePlan, Planner, Source
from inference.files.previews import PREVIEW_CHARACTERS, preview
from inference.files.syntaxgym.suite import Suite, holds_suite, read_suite
from inference.limits import NO_LIMITS, Limits
from inference.records import Origin

PREVIEW_TEXTS = 3
READ_WHOLE = "Here each sentence counts as a whole, and not by its target or its regions."
Kind = Literal["texts", "pairs", "choices", "suites"]


@dataclass(frozen=True)
class Inputs:
    entries: Callable[[], Iterator[Entry]]
    count: int  # of results: a pair has two entries, and a row has a result for each version
    carried: Sequence[str] = ()  # the columns that go into the results as they are
    columns: Sequence[str] = ()  # all of the tables' columns
    nameable: Sequence[str] = ()  # those, their nested fields, and those of files that are left out
    taken: Keywords = field(default_factory=dict)  # the options that all the tables are read by
    readings: Sequence[str] = ()  # how each file was read
    row_notes: frozenset[str] = frozenset()  # the rows' own notes, which the readings sum up
    preview: Sequence[str] = ()  # the first texts, as they will be scored
    suites: Sequence[Suite] = ()
    left_out: Sequence[InputError] = ()  # why other files cannot be read
    has_rows: bool = False
    has_plain: bool = False
    has_conversations: bool = False
    has_continuations: bool = False  # rows that go on from earlier ones, or from their own context
    has_prompts: bool = False
    has_answers: bool = False  # to their choices
    has_groups: bool = False
    has_versions: bool = False
    has_parts: bool = False  # targets, words or regions
    delimiters: Sequence[str] = ()  # one for each table
    items: Items | None = None  # of a single table of words
    repeats: Repeats | None = None  # the rows that `without_repeats` has left out

    @classmethod
    def given(cls, text: str, context: Any) -> "Inputs":
        return cls(lambda: iter([Entry(text, context)]), 1, has_prompts=bool(context))

    def wholes(self) -> "Inputs":
        """Give each item of a word table once, for work that is done on whole texts."""
        if not self.has_parts:
            return self
        return replace(
            self,
            entries=lambda: _wholes(self.entries()),
            count=sum(1 for _ in _wholes(self.entries())),
            readings=[*self.readings, READ_WHOLE],
            items=None,
        )

    def without_repeats(self) -> "Inputs":
        """Give each word of a table once, however many participants read it."""
        if not (items := self.items):
            return self
        firsts = items.repeats.firsts
        return replace(
            self, entries=lambda: items.entries(firsts), count=len(firsts), repeats=items.repeats
        )

    def rows_like(self, origin: Origin) -> int:
        """Count the rows that a result stands for."""
        return self.repeats.counts[origin.row_number] if self.repeats else 1

    def under(self, system_prompt: str) -> "Inputs":
        """Give each conversation this system prompt in place of its own. If it is empty, none."""

        def changed(entry: Entry) -> Entry:
            if entry.conversation:
                return replace(entry, conversation=entry.conversation.under(system_prompt))
            return replace(entry, error=entry.error or "It is no conversation, unlike the others.")

        return replace(self, entries=lambda: map(changed, self.entries()))


def open_inputs(
    sources: Sequence[Source],
    options: FileOptions,
    context: Any = "",
    limits: Limits = NO_LIMITS,
    goes_on: bool = False,
) -> Inputs:
    """Open files, whose kind the class of the `options` tells: texts, pairs, a test or suites.

    With `goes_on`, a file that cannot be read is named in `left_out`, and is not an error.
    """
    check_sizes([source for source in sources if isinstance(source, File)], limits)
    parts, left_out, rows = [], [], 0
    nameable: dict[str, None] = {}
    for source in sources:
        planner = Planner(source, context, limits)
        try:
            if isinstance(options, TableOptions):
                part = _table_inputs(planner.plan(options))
            elif isinstance(source, File):
                part = _suite_inputs(read_suite(source, limits, options.encoding))
            else:
                raise InputError("A suite is a JSON file; give its name.")
        except InputError as error:
            if isinstance(error, OverLimit) or not goes_on:
                raise
            left_out.append(error)
            continue
        finally:
            nameable |= dict.fromkeys(planner.columns)
        rows += part.count
        limits.check("rows", rows, "The files have")
        parts.append(part)
    together = _together(parts)
    has_prompts = together.has_prompts or bool(context)
    return replace(together, has_prompts=has_prompts, left_out=left_out, nameable=[*nameable])


def sides_to_compare(read: Callable[[str], Inputs], contexts: Sequence[str | None]) -> list[Inputs]:
    """Read some files after each context.

    Before a conversation, a context is a system prompt, and None leaves it its own.
    """
    if (bare := read("")).has_conversations:
        return [bare if each is None else bare.under(each) for each in contexts]
    return [(read(each) if each else bare).wholes() for each in contexts]


def kind_of(files: Sequence[File], options: TextOptions, limits: Limits) -> Kind:
    """Tell what some files hold, for a caller that has not been told."""
    kinds = {kind: file for file in files if (kind := _kind_of(file, options, limits))}
    if len(kinds) > 1:
        each = " and ".join(f"{file.name} holds {kind}" for kind, file in kinds.items())
        raise InputError(f"These files are of different kinds: {each}; choose one kind at a time.")
    return next(iter(kinds), "texts")


def _kind_of(file: File, options: TextOptions, limits: Limits) -> Kind | None:
    if holds_suite(file):
        return "suites"
    try:
        profile = Planner(file, "", limits).profile(options)
    except OverLimit:
        raise
    except InputError:  # opening it will say why
        return None
    if holds_a_test(profile):
        return "choices"
    return "pairs" if len(named_sides(profile)) == 2 else "texts"


def _together(parts: Sequence[Inputs]) -> Inputs:
    if len(parts) == 1:
        return parts[0]
    taken = {name: value for part in parts for name, value in part.taken.items()}
    return Inputs(
        entries=lambda: (entry for part in parts for entry in part.entries()),
        count=sum(part.count for part in parts),
        carried=list(dict.fromkeys(name for part in parts for name in part.carried)),
        columns=list(dict.fromkeys(name for part in parts for name in part.columns)),
        taken={k: v for k, v in taken.items() if all(part.taken.get(k) == v for part in parts)},
        readings=[reading for part in parts for reading in part.readings],
        row_notes=frozenset(note for part in parts for note in part.row_notes),
        preview=[text for part in parts for text in part.preview][:PREVIEW_TEXTS],
        suites=[suite for part in parts for suite in part.suites],
        has_rows=any(part.has_rows for part in parts),
        has_plain=any(part.has_plain for part in parts),
        has_conversations=any(part.has_conversations for part in parts),
        has_continuations=any(part.has_continuations for part in parts),
        has_prompts=any(part.has_prompts for part in parts),
        has_answers=any(part.has_answers for part in parts),
        has_groups=any(part.has_groups for part in parts),
        has_versions=any(part.has_versions for part in parts),
        has_parts=any(part.has_parts for part in parts),
        delimiters=[each for part in parts for each in part.delimiters],
    )


def _suite_inputs(suite: Suite) -> Inputs:
    texts = (entry.text[:PREVIEW_CHARACTERS] for entry in suite.entries() if not entry.error)
    return Inputs(
        entries=suite.entries,
        count=sum(1 for _ in suite.entries()),
        readings=[suite.reading, *(item.error for item in suite.items if item.error)],
        preview=list(islice(texts, PREVIEW_TEXTS)),
        suites=[suite],
        has_rows=True,
    )


def _table_inputs(plan: FilePlan) -> Inputs:
    table, spec = plan.table, plan.spec
    notes = _Notes(plan)
    firsts = list(islice(_wholes(plan.valid_entries()), PREVIEW_TEXTS))
    first = next(plan.items.entries([0]) if plan.items else plan.entries())
    is_experiment = spec.target or (spec.choices and (spec.choices.columns or spec.choices.answer))
    if is_experiment and not firsts:
        raise InputError(plan.why_no_row_is_valid())
    has_parts = bool(spec.joined or spec.target or spec.are_regions)
    has_context = bool(spec.context or spec.context_template)
    return Inputs(
        entries=plan.entries,
        count=table.row_count * (len(spec.texts) if spec.has_versions else 1),
        carried=list(first.origin.row or ()),
        columns=table.columns,
        taken={} if table.is_plain else spec.options,
        readings=[*_reading(plan), *notes.summed_up()],
        row_notes=frozenset(notes.counts),
        preview=[preview(entry, spec.joiner) for entry in firsts],
        has_rows=first.origin.row_number is not None,
        has_plain=table.is_plain,
        has_conversations=bool(spec.chat),
        has_continuations=has_parts or has_context,
        has_prompts=bool(spec.chat or has_context),
        has_answers=bool(spec.choices and spec.choices.answer),
        has_groups=bool(spec.group or spec.has_versions),
        has_versions=spec.has_versions,
        has_parts=has_parts,
        delimiters=[table.delimiter],
        items=plan.items,
    )


class _Notes:
    """Counts the rows that have each note, so that it is said once, before the model loads."""

    def __init__(self, plan: FilePlan) -> None:
        self._file = plan.table.name
        self.counts: Counter[str] = Counter()
        self._first_rows: dict[str, int | None] = {}
        if plan.items:
            for note, row, count in plan.items.notes():
                self._add(note, row, count)
        elif plan.table.has_cells:  # only typed cells get notes
            for entry in islice(plan.entries(), 0, None, len(plan.spec.texts)):
                for note in entry.notes:
                    self._add(note, entry.origin.row_number, 1)

    def _add(self, note: str, row: int | None, count: int) -> None:
        self.counts[note] += count
        self._first_rows.setdefault(note, row)

    def summed_up(self) -> Iterator[str]:
        for note, count in self.counts.items():
            more = f" and {count - 1:,} more" if count > 1 else ""
            yield f"{self._file}, row {self._first_rows[note]}{more}: {note}"


def _wholes(entries: Iterator[Entry]) -> Iterator[Entry]:
    seen = set()
    for entry in entries:
        if not entry.item or entry.item.is_one_row:
            yield entry.as_its_item()
        elif (key := (entry.origin.file, entry.origin.item)) not in seen:
            seen.add(key)
            yield entry.as_its_item()


def _reading(plan: FilePlan) -> list[str]:
    """Say how a table is read."""
    table = plan.table
    if table.is_plain:
        starred = ["the target is in asterisks"] if plan.spec.target else []
        return [f"In {table.name}, {fact}." for fact in [*table.facts, *starred]]
    rows = f"{table.row_count:,} row{'' if table.row_count == 1 else 's'}"
    return [f"{table.name} has {rows}: {'; '.join([*table.facts, *plan.spec.in_words()])}."]
