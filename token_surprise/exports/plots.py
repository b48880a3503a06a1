"""A result's `plot` method."""

from typing import TYPE_CHECKING

from components.plots import layers, means, texts
from components.plots.style import Figure
from inference.analyses.comparison import Compared
from inference.analyses.conditions import Conditions
from inference.analyses.divergence import Divergence
from inference.analyses.lens import Lens
from inference.analyses.suites import SuiteResult
from inference.errors import InputError
from inference.results.result import Result
from inference.results.scores import Scores

if TYPE_CHECKING:
    from plotly.graph_objects import Figure as PlotlyFigure

TOP_MARGIN = 16  # pixels, where there is no title


def plot(
    result: Result,
    kind: str | None = None,
    *,
    unit: str = "token",
    token_index: int = -1,
    caption: bool = True,
) -> "PlotlyFigure":
    """Return a Plotly figure. docs/python.md lists each result's kinds, the default one first.

    `unit` is "token" or "word". `token_index` picks the token that a lens's "ranks" plot follows.
    With `caption=False`, the figure has no title and does not name the model.
    """
    from plotly.graph_objects import Figure as PlotlyFigure  # slow to import

    if result.fault:
        raise InputError(f"There is nothing to plot. {result.fault}")
    if unit not in ("token", "word"):
        raise InputError(f"`unit` must be token or word, not {unit!r:.40}.")
    figure = _figure(result, kind, unit, token_index)
    if not caption:
        layout = figure["layout"]
        layout = {**layout, "title": None, "margin": {**layout["margin"], "t": TOP_MARGIN}}
        figure = {**figure, "layout": layout}
    return PlotlyFigure(figure)


def _figure(result: Result, kind: str | None, unit: str, token_index: int) -> Figure:
    """Return the Plotly figure, as a dict, for this type of result and this `kind` of plot."""

    def checked_kind(*kinds: str) -> str:
        """Return `kind` if it is among these, or the first of them if none was named."""
        if kind is not None and kind not in kinds:
            raise InputError(f"`kind` must be one of {', '.join(kinds)}, not {kind!r:.40}.")
        return kind or kinds[0]

    if isinstance(result, Scores):
        draw_by_kind = texts.SCORE_PLOT_BY_KIND
        draw = draw_by_kind[checked_kind(*draw_by_kind.keys())]
        return draw(result, unit)
    if isinstance(result, Compared):
        kinds = ["kl", "change"] if isinstance(result, Divergence) else ["change"]
        return texts.difference(result, checked_kind(*kinds), unit)
    if isinstance(result, Lens):
        token_count = len(result.layers[0].tokens)
        if not -token_count <= token_index < token_count:
            raise InputError(
                f"`token_index` must be from 0 to {token_count - 1}, not {token_index}."
            )
        is_grid = checked_kind("grid", "ranks") == "grid"
        return layers.grid(result) if is_grid else layers.ranks(result, token_index)
    if isinstance(result, SuiteResult):
        checked_kind("regions")  # this refuses any other kind
        return means.draw(means.panels_of(result)[0])
    if isinstance(result, Conditions) and (panels := means.panels_of(result)):
        # Here `kind` picks a panel by the label of its model.
        panel_by_label = {panel.source: panel for panel in panels}
        label = checked_kind(*panel_by_label.keys())
        return means.draw(panel_by_label[label])
    raise InputError("This kind of result has no plot; use `to_dataframe` to make your own.")
