"""The errors that ask the user how to read a file that can be read in several ways.

A "fork" is one answer to one open point, as options: {"header_row": 0}. A "reading" is a set of
options that leaves no point open.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from inference.errors import InputError

Keywords = dict[str, Any]  # options for reading a file, by their names in Python


class Undecided(InputError):
    """Raised at a point that the file does not settle, with the likeliest of the `forks` first.

    `planner.py` completes the forks into readings, and raises those as an `AmbiguousFile`.
    """

    def __init__(self, why: str, forks: Sequence[Keywords], advice: str) -> None:
        super().__init__(f"{why}; {advice}.")
        self.why = why
        self.forks = forks


class Candidate(NamedTuple):
    """A complete reading of a file."""

    options: Keywords
    first_text: str  # as the model would read it, with what is scored in brackets


class AmbiguousFile(InputError):
    """A file can be read in several ways. Pass one of the `candidates` as keywords."""

    def __init__(self, why: str, readings: Sequence[Candidate], columns: dict[str, str]) -> None:
        self.why = why
        self.readings = readings
        self.columns = columns  # each column's name -> its first cell
        spelled = [_as_keywords(reading.options) for reading in readings]
        super().__init__("\n".join(self.lines(spelled)))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.why, self.readings, self.columns)

    @property
    def candidates(self) -> list[Keywords]:
        """The options of each reading, the likeliest first."""
        return [reading.options for reading in self.readings]

    @property
    def heading(self) -> str:
        return f"{self.why}. Choose how to read it; what is scored is in brackets"

    def lines(self, spelled: Sequence[str]) -> list[str]:
        """Return the question's lines. `spelled` has each reading as flags or as keywords."""
        lines = [f"{self.heading}:"]
        for options, reading in zip(spelled, self.readings, strict=True):
            lines += [f"  {options}", f"      {reading.first_text}"]
        if self.columns:
            listed = ", ".join(f"{name} ({cell})" for name, cell in self.columns.items())
            lines.append(f"Its columns, with their first cells: {listed}.")
        return lines


def _as_keywords(options: Keywords) -> str:
    """Write options as they are typed in Python: column='word', lines=True."""
    return ", ".join(f"{name}={value!r}" for name, value in options.items())
