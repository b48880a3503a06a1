"""Show at which layer the model knew each token."""

import argparse
from bisect import bisect_left
from collections.abc import Sequence

from inference.analyses.lens import Lens, lens
from inference.results.tokens import Token
from token_surprise.cli import questions

RANK_BAND_ENDS = (1, 10, 100, 1000)
MARKS = "█▓▒░·"  # one for each band, and one for the ranks beyond
LEGEND = "A mark for each layer, the first on the left: █ rank 1, ▓ to 10, ▒ to 100, ░ to 1,000."

add_flags = questions.add_flags


def run(flags: argparse.Namespace) -> None:
    questions.answer_each(flags, lens, Lens, _render)


def _render(result: Lens) -> str:
    """Render a line for each token, and then the legend."""
    tokens_by_layer = [layer.tokens for layer in result.layers]
    lines = map(_line, zip(*tokens_by_layer, strict=True))
    return "\n".join([*lines, "", LEGEND])


def _line(by_layer: Sequence[Token]) -> str:
    """Render one token, with a mark for its rank at each layer."""
    text = by_layer[0].text
    ranks = [token.rank for token in by_layer if token.rank]
    if not ranks:
        return f"{' ' * len(by_layer)}  {text!r} is not scored"
    marks = "".join(MARKS[bisect_left(RANK_BAND_ENDS, rank)] for rank in ranks)
    if ranks[-1] > 1:
        return f"{marks}  {text!r} ends at rank {ranks[-1]:,}"
    # The trailing marks of rank 1 are the layers from which the token stays the first choice.
    layers_before_settling = len(marks.rstrip(MARKS[0]))
    return f"{marks}  {text!r} is first from layer {layers_before_settling + 1}"
