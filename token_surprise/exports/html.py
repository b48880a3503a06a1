"""One HTML file that works as the page's heatmap does, with no server and no network."""

from base64 import b64encode
from typing import Any

from components import assets, serialize
from components.plots.style import HISTOGRAM
from components.results import entries
from inference.analyses.comparison import Compared
from inference.analyses.conditions import Conditions
from inference.analyses.suites import SuiteResult
from inference.results.result import Result


class Document:
    """Writes results as JSON inside the page, for its script to draw."""

    def __init__(
        self, unit: str, colouring: str | None, averaged_measure: str | None, is_embedded: bool
    ) -> None:
        self._is_embedded = is_embedded
        self._display_options = {
            "unit": "word" if unit == "word" else "token",
            "colouring": colouring,
        }
        self._row_maker = entries.RowMaker(averaged_measure)
        self._condition_means: list[Any] = []  # collected by `part`, and written by `tail`

    def part(self, result: Result) -> str:
        """Return one result as a JSON element. Means by condition are kept for `tail` instead."""
        if isinstance(result, SuiteResult):
            return _json_element("suite", serialize.suite(result))
        if isinstance(result, Conditions):
            self._condition_means += entries.conditions(result)
            return ""
        table_row = self._row_maker.make_row(result)
        details = entries.row_details(result)  # shown when that row is picked
        return _json_element("result", {"entry": table_row, **details})

    def tail(self) -> str:
        """Return the end of the page: the summary of all the results, the settings and scripts."""
        summary = self._row_maker.summed_up()
        summary["conditions"] += self._condition_means
        display = {"look": self._display_options, "histogram": HISTOGRAM}
        script_data = {**assets.result_scales(), **summary, **display}
        return _page_end("results/standalone.js", script_data, self._is_embedded)


def compared_part(result: Compared) -> str:
    return _json_element("result", serialize.comparison(result))


def compared_tail(colour: str, is_embedded: bool) -> str:
    """Return the end of a page that shows a comparison, coloured by the scale `colour`."""
    script_data = {"scales": assets.comparison_scales(), "colouring": colour}
    return _page_end("compare/exported_page.js", script_data, is_embedded)


def head(body_name: str, is_embedded: bool) -> str:
    """Return the page's styles and markup, which come before the results."""
    styles = assets.read("results/standalone.css", *assets.SHARED_STYLES, "compare/compare.css")
    if is_embedded:
        styles += assets.read("results/embedded.css")
    return assets.markup("results/standalone.html", styles=styles, body=assets.markup(body_name))


def _json_element(name: str, value: Any) -> str:
    """Return a script element of the class `name`, which holds `value` as JSON."""
    # Without a "<", no text can end the element.
    text = serialize.to_json(value).replace("<", "\\u003c")
    return f'<script type="application/json" class="{name}">{text}</script>\n'


def _page_end(script: str, script_data: dict[str, Any], is_embedded: bool) -> str:
    """Return what follows the results: `script_data` as JSON, and the `script` that reads it."""
    # Plotly's script has 5 MB, which is too much for each cell of a notebook.
    plotly = "" if is_embedded else assets.plotly_script().read_text(encoding="utf-8")
    # Each JavaScript module is inlined as a data URL, which the import map finds by name.
    imports = {
        name: f"data:text/javascript;base64,{b64encode(source.encode()).decode()}"
        for name, source in assets.modules(script).items()
    }
    data_element = _json_element("about", {**script_data, "is_embedded": is_embedded})
    return (
        f"{data_element}"
        f"<script>{plotly}</script>\n"
        f'<script type="importmap">{serialize.to_json({"imports": imports})}</script>\n'
        f'<script type="module">import "{script}";</script>\n'
    )
