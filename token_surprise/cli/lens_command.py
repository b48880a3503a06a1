"""Show at which layer the model knew each token."""

import argparse
from bisect import bisect_left
from collections.abc import Sequence

from inference.analyses.lens import Lens, lens
from inference.results.tokens import Token
from token_surprise.cli import questions

RANK_ENDS, MARKS = (1, 10, 100, 1000), "█▓▒░·"
KEY = "A mark for each layer, the first on the left: █ rank 1, ▓ to 10, ▒ to 100, ░ to 1,000."

add_flags = questions.add_flags


def run(flags: argparse.Namespace) -> None:
    questions.answer_each(flags, lens, Lens, _shown)


def _shown(found: Lens) -> str:
    lines = map(_line, zip(*(layer.tokens for layer in found.layers), strict=True))
    return "\n".join([*lines, "", KEY])


def _line(by_layer: Sequence[Token]) -> str:
    text, ranks = by_layer[0].text, [token.rank for token in by_layer if token.rank]
    if not ranks:
        return f"{' ' * len(by_layer)}  {text!r} is not scored"
    marks = "".join(MARKS[bisect_left(RANK_ENDS, rank)] for rank in ranks)
    if ranks[-1] > 1:
        return f"{marks}  {text!r} ends at rank {ranks[-1]:,}"
    return f"{marks}  {text!r} is first from layer {len(marks.rstrip(MARKS[0])) + 1}"
