"""Figures of a logit lens: what each layer of the model would predict."""

import math
from collections.abc import Sequence

from components import assets
from components.plots.style import BLUE, Figure, axis, figure, shorten_and_escape
from components.scales import LENS_SCALE
from inference.analyses.lens import Lens
from inference.results.tokens import Token

# The grid's height, in pixels.
HEIGHT_WITHOUT_ROWS = 160
ROW_HEIGHT = 16


def grid(lens: Lens) -> Figure:
    """Draw each layer's top guess for each token, coloured by the real token's rank."""
    rows = [layer.tokens for layer in lens.layers]
    colours = [assets.shade_colours()[shade] for shade in LENS_SCALE.shades]
    cells = {
        "type": "heatmap",
        "y": list(range(1, len(rows) + 1)),
        "z": [[_rank_band(token) for token in row] for row in rows],
        "text": [[_top_guess(token) for token in row] for row in rows],
        "customdata": [[token.rank for token in row] for row in rows],
        "texttemplate": "%{text}",
        "hovertemplate": "layer %{y} expected %{text}<br>rank %{customdata:,}<extra></extra>",
        # Band n, a whole number, then falls in the middle of colour n.
        "zmin": -0.5,
        "zmax": len(colours) - 0.5,
        "colorscale": _discrete_colourscale(colours),
        "colorbar": {"title": {"text": "rank"}, **_ticks(LENS_SCALE.labels)},
    }
    x_axis = axis("", showgrid=False, **_ticks([token.text for token in rows[0]]))
    height = HEIGHT_WITHOUT_ROWS + ROW_HEIGHT * len(rows)
    return figure(
        "Each layer's guess", lens.model, [cells], xaxis=x_axis, yaxis=axis("layer"), height=height
    )


def ranks(lens: Lens, index: int) -> Figure:
    """Draw one token's rank in each layer."""
    ranks = [layer.tokens[index].rank for layer in lens.layers]
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": list(range(1, len(lens.layers) + 1)),
        "y": ranks,
        "line": {"color": BLUE},
        "hovertemplate": "layer %{x}: rank %{y:,}<extra></extra>",
    }
    token_text = lens.layers[0].tokens[index].text.strip(" ")
    title = f"The rank of “{shorten_and_escape(token_text, longest=12)}” by layer"
    worst_rank_shown = max([10, *filter(None, ranks)])
    y_axis = axis(
        "rank",
        type="log",
        dtick=1,
        fixedrange=True,
        # A log axis takes its range in powers of ten. It is reversed, to put rank 1 at the top.
        range=[math.log10(worst_rank_shown) + 0.2, -0.2],
    )
    return figure(title, lens.model, [line], xaxis=axis("layer"), yaxis=y_axis, hovermode="x")


def _discrete_colourscale(colours: Sequence[str]) -> list[list[float | str]]:
    """Return a Plotly colour scale that gives each colour an equal part of the range 0 to 1."""
    # Each colour is listed at both ends of its part, so that Plotly does not blend the colours.
    stops: list[list[float | str]] = []
    for index, colour in enumerate(colours):
        stops.append([index / len(colours), colour])
        stops.append([(index + 1) / len(colours), colour])
    return stops


def _rank_band(token: Token) -> int | None:
    return LENS_SCALE.band_of(token.rank) if token.rank else None


def _top_guess(token: Token) -> str:
    return shorten_and_escape(token.alternatives[0].text) if token.alternatives else ""


def _ticks(texts: Sequence[str]) -> dict[str, object]:
    """Return the Plotly options that label the positions 0, 1, 2, … with these texts."""
    labels = [shorten_and_escape(text, longest=12) for text in texts]
    return {"tickvals": list(range(len(texts))), "ticktext": labels}
