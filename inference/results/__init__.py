"""The records that users get, their JSON and their tidy tables."""

# Pickles from earlier releases look for the records here.
from inference.results.records import (
    Alternative,
    GeneratedToken,
    Scores,
    ScoreSettings,
    Summary,
    Token,
    Word,
)

__all__ = ["Alternative", "GeneratedToken", "ScoreSettings", "Scores", "Summary", "Token", "Word"]
