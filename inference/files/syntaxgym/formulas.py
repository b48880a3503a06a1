"""Parsing and evaluating SyntaxGym's predictions, such as `(2;%good%) < (2;%bad%)`.

`(2;%good%)` is the surprisal of region 2 in the condition "good". Such a pair of a condition and a
region is called a "place". A formula is never run as Python.
"""

import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from inference.errors import InputError

# A region of a condition, a number, or any other single character.
TOKEN = re.compile(
    r"\(\s*(?P<region>\d{1,9}|\*)\s*;\s*%(?P<condition>[^%]+)%\s*\)"
    r"|(?P<number>(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)|\S"
)
CLOSING_BRACKETS = {"(": ")", "[": "]"}
MAX_LENGTH = 1000  # characters; judging a formula takes a level of the stack for each operator

Place = tuple[str, int | None]  # a condition, and a region's number, or None for all of them
Operator = Callable[[Any, Any], float]


class Level(NamedTuple):
    """The operators of one precedence."""

    operators: dict[str, Operator]
    operand_type: type
    result_type: type


class Term(NamedTuple):
    """A parsed part of a formula."""

    result_type: type  # bool or float
    evaluate: Callable[[Mapping[Place, float]], float]  # given each place's surprisal


def _is_close(a: float, b: float) -> bool:
    return abs(a - b) <= 1e-3 + 1e-5 * abs(b)  # SyntaxGym's own tolerance


# From the loosest to the tightest.
LEVELS = [
    Level({"|": operator.or_}, bool, bool),
    Level({"&": operator.and_}, bool, bool),
    Level({"<": operator.lt, ">": operator.gt, "=": _is_close}, float, bool),
    Level({"+": operator.add, "-": operator.sub}, float, float),
]


class Formula:
    """A prediction, parsed by recursive descent. `places` are the regions that it mentions."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.places: set[Place] = set()
        self._expect(len(text) <= MAX_LENGTH, f"it has more than {MAX_LENGTH:,} characters")
        self._tokens = deque(TOKEN.finditer(text))  # those that are not parsed yet
        try:
            self._root = self._parse_level(0)
        except RecursionError:
            raise self._refusal("it is nested too deeply") from None
        self._expect(not self._tokens, f"{self._peek()!r} is out of place")
        self._expect(self._root.result_type is bool, "it compares nothing")

    def holds(self, bits: Mapping[Place, float]) -> bool:
        """Tell whether the prediction is true, given each place's surprisal in bits."""
        return bool(self._root.evaluate(bits))

    def _peek(self) -> str:
        """Return the next token's text, or "" at the end."""
        return self._tokens[0].group() if self._tokens else ""

    def _expect(self, condition: object, why: str) -> None:
        """Refuse the formula with the reason `why`, unless the condition is true."""
        if not condition:
            raise self._refusal(why)

    def _refusal(self, why: str) -> InputError:
        return InputError(f"the prediction {self.text!r:.200} cannot be read, as {why}")

    def _parse_level(self, index: int) -> Term:
        """Parse terms that are joined by the operators of `LEVELS[index]`, or by tighter ones."""
        if index == len(LEVELS):
            return self._parse_operand()
        level = LEVELS[index]
        left = self._parse_level(index + 1)
        while self._peek() in level.operators:
            sign = self._tokens.popleft().group()
            right = self._parse_level(index + 1)
            operands_fit = all(term.result_type is level.operand_type for term in (left, right))
            operands = "comparisons" if level.operand_type is bool else "numbers"
            self._expect(operands_fit, f"{sign!r} needs {operands} on both sides")
            left = _binary_term(level.operators[sign], left, right, level.result_type)
        return left

    def _parse_operand(self) -> Term:
        """Parse a region, a number, a negated operand, or a formula in brackets."""
        self._expect(self._tokens, "it ends too early")
        token = self._tokens.popleft()
        if token["condition"]:  # a place, such as (2;%good%), or (*;%good%) for all regions
            region = None if token["region"] == "*" else int(token["region"])
            place = (token["condition"].strip(), region)
            self.places.add(place)
            return Term(float, operator.itemgetter(place))
        if token["number"]:
            return Term(float, lambda _: float(token["number"]))
        symbol = token.group()
        if symbol == "-":
            negated = self._parse_operand()
            self._expect(negated.result_type is float, "'-' needs a number")
            return Term(float, lambda bits: -negated.evaluate(bits))
        self._expect(symbol in CLOSING_BRACKETS, f"{symbol!r} is out of place")
        inner = self._parse_level(0)
        self._expect(self._peek() == CLOSING_BRACKETS[symbol], f"a {symbol!r} is not closed")
        self._tokens.popleft()
        return inner


def _binary_term(function: Operator, left: Term, right: Term, result_type: type) -> Term:
    return Term(result_type, lambda bits: function(left.evaluate(bits), right.evaluate(bits)))
