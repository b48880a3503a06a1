"""What an export must know about all its results before it writes the first one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any

from inference.errors import InputError
from inference.files.inputs import Inputs
from inference.results.labels import ModelIdentity
from inference.results.result import Result, TextResult
from inference.results.scores import Scores


@dataclass(frozen=True)
class ExportLayout:
    """The facts about some results that decide their export's columns and form."""

    kinds: Collection[type[Result]]
    is_from_table: bool = False  # whether any result is of a file's row
    carried: Sequence[str] = ()  # the input's columns that the model did not read
    input_columns: Sequence[str] = ()  # all of the input's columns, in its order
    rows_have_own_context: bool = False  # from earlier rows, or from their own cells
    delimiters: Sequence[str] = ()  # one for each file
    has_several_models: bool = False
    has_versions: bool = False  # whether a row has several versions of its text
    has_ifd: bool = False  # whether any result has an instruction-following difficulty
    is_hosted: bool = False  # whether all the numbers come from hosted models

    @classmethod
    def of(cls, results: Iterable[Result]) -> "ExportLayout":
        """Find the layout of finished results, in one pass over them."""
        kinds = set()
        models = set()
        hosted_flags: set[bool] = set()
        # These two dicts serve as ordered sets of column names.
        carried_columns: dict[str, object] = {}  # the model did not read them; exports copy them
        input_columns: dict[str, object] = {}  # all of the input's columns, read or not
        delimiter_by_file = {}
        is_from_table = rows_have_own_context = has_versions = has_ifd = False
        for result in results:
            kinds.add(type(result))
            origin = result.origin
            carried_columns |= origin.row or {}  # `row` holds the input's unread cells
            delimiter_by_file[origin.file] = origin.delimiter
            is_from_table |= origin.row_number is not None
            has_versions |= origin.version is not None
            # IFD is instruction-following difficulty, which only a `Scores` can have.
            has_ifd |= getattr(result, "ifd", None) is not None
            if result.text_results:  # a suite has none
                models.add(ModelIdentity.of(result))
                hosted_flags.update(scored.settings.is_hosted for scored in result.text_results)
                input_columns |= input_cells(result.text_results[0])
                rows_have_own_context |= _has_own_context(result.text_results[0])
        return cls(
            kinds=kinds,
            is_from_table=is_from_table,
            carried=list(carried_columns),
            input_columns=list(input_columns),
            rows_have_own_context=rows_have_own_context,
            delimiters=list(delimiter_by_file.values()),
            has_several_models=len(models) > 1,
            has_versions=has_versions,
            has_ifd=has_ifd,
            is_hosted=hosted_flags == {True},
        )

    @classmethod
    def of_inputs(cls, kind: type[Result], inputs: Inputs) -> "ExportLayout":
        """Predict the layout of results that are still to come from these inputs."""
        return cls(
            kinds={kind},
            is_from_table=inputs.has_rows,
            carried=inputs.carried,
            input_columns=inputs.columns,
            rows_have_own_context=inputs.rows_have_own_context,
            delimiters=inputs.delimiters,
            has_versions=inputs.has_versions,
        )

    @property
    def is_side_by_side(self) -> bool:
        """Whether an input row has several results: one for each model, or each text column.

        An export that adds columns to the input table writes those results side by side.
        """
        return self.has_several_models or self.has_versions

    @property
    def kind(self) -> type[Result]:
        """The one class of all the results. A mix of classes is an `InputError`."""
        if len(self.kinds) > 1:
            raise InputError(
                "Results of different kinds, such as pairs and single texts, do not fit one "
                "table; export them apart."
            )
        return next(iter(self.kinds), Scores)

    def holds_only(self, kind: type | UnionType | tuple[type, ...]) -> bool:
        """Tell whether every result is an instance of `kind`."""
        return all(issubclass(result_class, kind) for result_class in self.kinds)


def _has_own_context(result: TextResult) -> bool:
    """Tell whether a row was read after earlier rows, or after a context from its own cells."""
    is_region_of_item = result.item is not None  # it is read after the item's earlier regions
    if is_region_of_item:
        return True
    has_context_cell = len(result.cells_read) > 1  # the text itself takes only one cell
    has_template = "template" in (result.file_spec or ())  # it builds the context from cells
    return bool(result.context) and (has_context_cell or has_template)


def input_cells(result: TextResult) -> dict[str, Any]:
    """Rebuild the input's row for a result, with its columns in the file's order.

    A result stores the cells that the model read in `cells_read` and the others in `row`, and this
    merges the two. If `cells_read` is empty, as for a plain file, the text goes in a column "text".
    """
    columns_read = {cell.column for cell in result.cells_read}
    # We added `version_column` to the row ourselves, so it is not part of the input.
    left_out = {*columns_read, result.version_column}
    row = result.row or {}
    cells = [(column, value) for column, value in row.items() if column not in left_out]
    if not result.cells_read:
        return {"text": result.text, **dict(cells)}
    for cell in result.cells_read:
        cells.insert(cell.place, (cell.column, cell.value))
    return dict(cells)
