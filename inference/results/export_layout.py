"""What has to be known of some results before the first of them is written."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from inference.errors import InputError
from inference.files.inputs import Inputs
from inference.results.labels import ModelIdentity
from inference.results.result import Result, TextResult
from inference.results.scores import Scores


@dataclass(frozen=True)
class ExportLayout:
    kinds: Collection[type[Result]]
    has_rows: bool = False
    carried: Sequence[str] = ()  # the input's columns that were not read
    own: Sequence[str] = ()  # all of the input's columns, in its order
    has_continuations: bool = False  # rows that go on from earlier ones, or from their own context
    delimiters: Sequence[str] = ()  # one for each file
    has_several_models: bool = False
    has_versions: bool = False
    has_ifd: bool = False
    is_hosted: bool = False

    @classmethod
    def of(cls, results: Iterable[Result]) -> "ExportLayout":
        carried: dict[str, Any] = {}
        own: dict[str, Any] = {}
        kinds, delimiters, has_rows, goes_on = set(), {}, False, False
        scorers, has_ifd, has_versions, hosted = set(), False, False, set()
        for result in results:
            scorers |= {ModelIdentity.of(result)} if result.sides else set()
            has_ifd |= getattr(result, "ifd", None) is not None
            hosted |= {side.settings.is_hosted for side in result.sides}
            kinds.add(type(result))
            origin = result.origin
            carried |= origin.row or {}
            delimiters[origin.file] = origin.delimiter
            has_rows |= origin.row_number is not None
            has_versions |= origin.version is not None
            for first in result.sides[:1]:
                own |= input_cells(first)
                has_own_context = first.cells_read[1:] or "template" in (first.file_spec or ())
                goes_on |= first.item is not None or bool(first.context and has_own_context)
        known = list(carried), list(own), goes_on, [*delimiters.values()]
        return cls(
            kinds, has_rows, *known, len(scorers) > 1, has_versions, has_ifd, hosted == {True}
        )

    @classmethod
    def of_inputs(cls, kind: type[Result], inputs: Inputs) -> "ExportLayout":
        known = inputs.carried, inputs.columns, inputs.has_continuations, inputs.delimiters
        return cls({kind}, inputs.has_rows, *known, has_versions=inputs.has_versions)

    @property
    def is_side_by_side(self) -> bool:
        """Tell whether a row has several results, which the user's own table puts in one line."""
        return self.has_several_models or self.has_versions

    @property
    def kind(self) -> type[Result]:
        if len(self.kinds) > 1:
            raise InputError(
                "Results of different kinds, such as pairs and single texts, do not fit one "
                "table; export them apart."
            )
        return next(iter(self.kinds), Scores)

    def holds_only(self, kind: Any) -> bool:
        return all(issubclass(each, kind) for each in self.kinds)


def input_cells(result: TextResult) -> dict[str, Any]:
    """Give a result's row as the file had it. A plain file's row is just its text."""
    read = {result.version_column, *(cell.column for cell in result.cells_read)}
    cells = [(name, cell) for name, cell in (result.row or {}).items() if name not in read]
    for cell in result.cells_read:
        cells.insert(cell.place, (cell.column, cell.value))
    return dict(cells) if result.cells_read else {"text": result.text, **dict(cells)}
