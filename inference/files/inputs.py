"""The entry point for reading files: `open_inputs` turns them into entries to score.

How each file is read, or why it cannot be, is known before anything is scored. A "word table" has a
row for each word or region, and its rows are joined into texts, called items.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal

from inference.errors import InputError, OverLimit
from inference.files.ambiguity import Keywords
from inference.files.entry import Entry
from inference.files.formats.size_limits import check_sizes
from inference.files.input_file import File
from inference.files.items import Items, Repeats, RowNote
from inference.files.layout.multiple_choice import is_multiple_choice
from inference.files.layout.pairs import named_sides
from inference.files.options import FileOptions, TableOptions, TextOptions
from inference.files.planner import FilePlan, Planner, Source
from inference.files.previews import PREVIEW_CHARACTERS, preview
from inference.files.spec import FileSpec
from inference.files.syntaxgym.suite import Suite, holds_suite, read_suite
from inference.limits import NO_LIMITS, Limits
from inference.records import Context, Origin

PREVIEW_TEXTS = 3
READ_WHOLE = "Here each sentence counts as a whole, and not by its target or its regions."
Kind = Literal["texts", "pairs", "choices", "suites"]


@dataclass(frozen=True)
class Inputs:
    """The entries of some files, and all that is known about the files before scoring starts."""

    entries: Callable[[], Iterator[Entry]]  # each call starts again from the first
    count: int  # of results: a pair has two entries, and a row has a result for each version
    carried: Sequence[str] = ()  # the columns that go into the results as they are
    columns: Sequence[str] = ()  # all of the tables' columns
    # What an option may name: `columns`, their nested fields, and the columns of left-out files.
    nameable_columns: Sequence[str] = ()
    file_options: Keywords = field(default_factory=dict)  # the options that all tables share
    readings: Sequence[str] = ()  # how each file was read
    row_notes: frozenset[str] = frozenset()  # the rows' own notes, which the readings sum up
    preview: Sequence[str] = ()  # the first texts, as they will be scored
    suites: Sequence[Suite] = ()
    left_out: Sequence[InputError] = ()  # why other files cannot be read
    has_rows: bool = False
    has_plain_text: bool = False
    has_conversations: bool = False
    rows_have_own_context: bool = False  # from earlier rows, or from their own cells
    has_prompts: bool = False
    has_answers: bool = False  # a column names each row's right choice
    has_groups: bool = False
    has_versions: bool = False  # several columns of a row are each scored as a text
    has_parts: bool = False  # targets, words or regions
    delimiters: Sequence[str] = ()  # one for each table
    items: Items | None = None  # of a single table of words
    repeats: Repeats | None = None  # the rows that `without_repeats` has left out

    @classmethod
    def of_text(cls, text: str, context: Context) -> "Inputs":
        """Make the inputs of one text that comes from no file."""
        return cls(lambda: iter([Entry(text, context)]), count=1, has_prompts=bool(context))

    def whole_texts(self) -> "Inputs":
        """Return inputs with one entry for each whole text, in place of its words or target."""
        if not self.has_parts:
            return self
        return replace(
            self,
            entries=lambda: _whole_texts(self.entries()),
            count=sum(1 for _ in _whole_texts(self.entries())),
            readings=[*self.readings, READ_WHOLE],
            items=None,
        )

    def without_repeats(self) -> "Inputs":
        """Return these inputs without the rows that repeat an earlier row, so each is scored once.

        A table of reading times, for example, repeats every word for each participant. The result's
        `repeats` field records the rows that were left out, so an export can restore them.
        """
        items = self.items
        if not items:  # repeats are looked for only if the inputs are one table with a word per row
            return self
        indices = items.repeats.scored_row_indices
        return replace(
            self, entries=lambda: items.entries(indices), count=len(indices), repeats=items.repeats
        )

    def count_rows_for(self, origin: Origin) -> int:
        """Count the rows that share a result, which are several only after `without_repeats`."""
        return self.repeats.counts[origin.row_number] if self.repeats else 1

    def with_system_prompt(self, system_prompt: str) -> "Inputs":
        """Return inputs whose conversations all have this system prompt, or none if it is ""."""

        def with_prompt(entry: Entry) -> Entry:
            if entry.conversation:
                return replace(
                    entry, conversation=entry.conversation.with_system_prompt(system_prompt)
                )
            return replace(entry, error=entry.error or "It is no conversation, unlike the others.")

        return replace(self, entries=lambda: map(with_prompt, self.entries()))


def open_inputs(
    sources: Sequence[Source],
    options: FileOptions,
    context: Context = "",
    limits: Limits = NO_LIMITS,
    skip_unreadable: bool = False,
) -> Inputs:
    """Open files as texts, pairs, a multiple-choice test or suites, by the class of `options`.

    `context` is read before every text. With `skip_unreadable`, the error of a file that cannot be
    read goes into `left_out` and is not raised.
    """
    check_sizes([source for source in sources if isinstance(source, File)], limits)
    parts: list[Inputs] = []
    left_out: list[InputError] = []
    nameable_columns: list[str] = []
    row_count = 0
    for source in sources:
        planner = Planner(source, context, limits)
        try:
            if isinstance(options, TableOptions):
                part = _table_inputs(planner.plan(options))
            elif isinstance(source, File):  # plain `FileOptions` ask for a SyntaxGym suite
                part = _suite_inputs(read_suite(source, limits, options.encoding))
            else:
                raise InputError("A suite is a JSON file; give its name.")
        except InputError as error:
            if isinstance(error, OverLimit) or not skip_unreadable:
                raise
            left_out.append(error)
            continue
        finally:  # a left-out file's columns count too, as naming one may make it readable
            nameable_columns += planner.columns
        row_count += part.count
        limits.check("rows", row_count, "The files have")
        parts.append(part)
    inputs = _concatenate(parts)
    return replace(
        inputs,
        has_prompts=inputs.has_prompts or bool(context),
        left_out=left_out,
        nameable_columns=list(dict.fromkeys(nameable_columns)),
    )


def sides_to_compare(read: Callable[[str], Inputs], contexts: Sequence[str | None]) -> list[Inputs]:
    """Return one `Inputs` for each context, to compare the same texts after each of them.

    `read` opens the files with a given context. If they hold conversations, a context replaces the
    system prompt, and None keeps each conversation's own.
    """
    without_context = read("")
    if without_context.has_conversations:
        return [
            without_context if context is None else without_context.with_system_prompt(context)
            for context in contexts
        ]
    sides = []
    for context in contexts:
        inputs = read(context) if context else without_context
        # Whole texts are compared, even if each row of a file holds or marks only one word.
        sides.append(inputs.whole_texts())
    return sides


def kind_of(files: Sequence[File], options: TextOptions, limits: Limits) -> Kind:
    """Detect whether files hold texts, pairs, choices or suites, and refuse a mixture."""
    file_by_kind: dict[Kind, File] = {}
    for file in files:
        if kind := _kind_of_file(file, options, limits):
            file_by_kind[kind] = file
    if len(file_by_kind) > 1:
        kinds = " and ".join(f"{file.name} holds {kind}" for kind, file in file_by_kind.items())
        raise InputError(f"These files are of different kinds: {kinds}; choose one kind at a time.")
    return next(iter(file_by_kind), "texts")


def _kind_of_file(file: File, options: TextOptions, limits: Limits) -> Kind | None:
    """Tell what a file holds, or return None if it cannot be read."""
    if holds_suite(file):
        return "suites"
    try:
        profile = Planner(file, context="", limits=limits).profile(options)
    except OverLimit:
        raise
    except InputError:  # opening it will say why
        return None
    if is_multiple_choice(profile):
        return "choices"
    return "pairs" if len(named_sides(profile)) == 2 else "texts"


def _concatenate(parts: Sequence[Inputs]) -> Inputs:
    """Merge the `Inputs` of several files into one."""
    if len(parts) == 1:
        return parts[0]
    return Inputs(
        entries=lambda: (entry for part in parts for entry in part.entries()),
        count=sum(part.count for part in parts),
        carried=list(dict.fromkeys(name for part in parts for name in part.carried)),
        columns=list(dict.fromkeys(name for part in parts for name in part.columns)),
        file_options=_common_options([part.file_options for part in parts]),
        readings=[reading for part in parts for reading in part.readings],
        row_notes=frozenset(note for part in parts for note in part.row_notes),
        preview=[text for part in parts for text in part.preview][:PREVIEW_TEXTS],
        suites=[suite for part in parts for suite in part.suites],
        has_rows=any(part.has_rows for part in parts),
        has_plain_text=any(part.has_plain_text for part in parts),
        has_conversations=any(part.has_conversations for part in parts),
        rows_have_own_context=any(part.rows_have_own_context for part in parts),
        has_prompts=any(part.has_prompts for part in parts),
        has_answers=any(part.has_answers for part in parts),
        has_groups=any(part.has_groups for part in parts),
        has_versions=any(part.has_versions for part in parts),
        has_parts=any(part.has_parts for part in parts),
        delimiters=[delimiter for part in parts for delimiter in part.delimiters],
    )


def _common_options(per_file: Sequence[Keywords]) -> Keywords:
    """Keep the options that have the same value for every file."""
    merged: Keywords = {}
    for options in per_file:
        merged |= options
    return {
        name: value
        for name, value in merged.items()
        if all(options.get(name) == value for options in per_file)
    }


def _suite_inputs(suite: Suite) -> Inputs:
    """Return a SyntaxGym suite as `Inputs`."""
    texts = (entry.text[:PREVIEW_CHARACTERS] for entry in suite.entries() if not entry.error)
    item_errors = [item.error for item in suite.items if item.error]
    return Inputs(
        entries=suite.entries,
        count=sum(1 for _ in suite.entries()),
        readings=[suite.reading, *item_errors],  # tells the user what was read, and what failed
        preview=list(islice(texts, PREVIEW_TEXTS)),
        suites=[suite],
        has_rows=True,
    )


def _table_inputs(plan: FilePlan) -> Inputs:
    """Build one table's `Inputs`."""
    table, spec = plan.table, plan.spec
    notes = _NoteCounts(plan)
    first_valid_texts = list(islice(_whole_texts(plan.valid_entries()), PREVIEW_TEXTS))
    first_entry = plan.first_entry()  # shows which columns are carried into the results
    if not first_valid_texts and _has_targets_choices_or_answers(spec):
        # The likely cause is a wrong column, so refuse the whole table. Any other table just gives
        # each row its error.
        raise InputError(plan.why_no_row_is_valid())
    # Whether results are for parts of a text: its words, its target or its regions.
    has_parts = bool(spec.joined or spec.target or spec.are_regions)
    has_context = bool(spec.context or spec.context_template)
    # Versions are several columns of one row that are each scored as a text.
    results_per_row = len(spec.texts) if spec.has_versions else 1
    return Inputs(
        entries=plan.entries,
        count=table.row_count * results_per_row,
        carried=list(first_entry.origin.row or ()),
        columns=table.columns,
        file_options={} if table.is_plain_text else spec.options,
        readings=[*_describe_reading(plan), *notes.summaries()],
        row_notes=frozenset(notes.counts),
        preview=[preview(entry, spec.joiner) for entry in first_valid_texts],
        has_rows=first_entry.origin.row_number is not None,  # a text that is read whole has none
        has_plain_text=table.is_plain_text,
        has_conversations=bool(spec.chat),
        rows_have_own_context=has_parts or has_context,
        has_prompts=bool(spec.chat or has_context),
        has_answers=bool(spec.choices and spec.choices.answer),
        has_groups=bool(spec.group or spec.has_versions),
        has_versions=spec.has_versions,
        has_parts=has_parts,
        delimiters=[table.delimiter],
        items=plan.items,
    )


def _has_targets_choices_or_answers(spec: FileSpec) -> bool:
    """Tell whether each row gives its own target, its own choices or the right answer."""
    has_choices_or_answers = spec.choices and (spec.choices.columns or spec.choices.answer)
    return bool(spec.target or has_choices_or_answers)


class _NoteCounts:
    """Counts the rows that have each note, so that a note is reported once and not for each row."""

    def __init__(self, plan: FilePlan) -> None:
        self._file = plan.table.name
        self.counts: Counter[str] = Counter()
        self._first_rows: dict[str, int | None] = {}
        for note in _row_notes(plan):
            self.counts[note.text] += note.row_count
            self._first_rows.setdefault(note.text, note.row_number)

    def summaries(self) -> Iterator[str]:
        """Yield a line for each note, such as "a.csv, row 3 and 12 more: <the note>"."""
        for note, count in self.counts.items():
            more = f" and {count - 1:,} more" if count > 1 else ""
            yield f"{self._file}, row {self._first_rows[note]}{more}: {note}"


def _row_notes(plan: FilePlan) -> Iterator[RowNote]:
    """Yield the notes on a table's rows, such as that a cell's stray spaces were removed."""
    if plan.items:
        yield from plan.items.notes()
    elif plan.table.is_sheet_or_csv:
        entries_per_row = len(plan.spec.texts)  # a row's entries share its notes, so take one
        for entry in islice(plan.entries(), 0, None, entries_per_row):
            for note in entry.notes:
                yield RowNote(note, entry.origin.row_number, row_count=1)


def _whole_texts(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Yield one entry for each whole text: the entries "Owls" and "hunt" give "Owls hunt" once."""
    seen_text_names = set()
    for entry in entries:
        if _shares_text_with_other_entries(entry):
            text_name = (entry.origin.file, entry.origin.item)
            if text_name in seen_text_names:
                continue
            seen_text_names.add(text_name)
        yield entry.whole_text_entry()


def _shares_text_with_other_entries(entry: Entry) -> bool:
    """Tell whether an entry is a word or phrase of a text that has an entry for each such part.

    A sentence in which only a target word is measured has just one entry, for that target.
    """
    return entry.item is not None and not entry.item.has_target


def _describe_reading(plan: FilePlan) -> list[str]:
    """Return the sentences that tell the user how a table is read."""
    table = plan.table
    facts = list(table.facts)
    if table.is_plain_text:  # a plain-text file has no columns to describe
        if plan.spec.target:
            facts.append("the target is in asterisks")
        return [f"In {table.name}, {fact}." for fact in facts]
    facts += plan.spec.describe()
    noun = "row" if table.row_count == 1 else "rows"
    return [f"{table.name} has {table.row_count:,} {noun}: {'; '.join(facts)}."]
