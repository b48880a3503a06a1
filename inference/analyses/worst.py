"""The rows of a data set that the model expects least."""

import heapq
from collections.abc import Iterable

from inference.results.scores import Scores
from inference.settings import Count, checked


def worst(results: Iterable[Scores], count: int = 10) -> list[Scores]:
    """Give the rows with the most bits per scored token, the worst first. Only those are held."""
    scored = (each for each in results if each.summary.scored_tokens)
    return heapq.nlargest(checked("worst", Count, count), scored, key=bits_per_token)


def bits_per_token(scores: Scores) -> float:
    return (scores.summary.bits or 0.0) / scores.summary.scored_tokens
