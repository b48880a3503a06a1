"""The model's whole distribution for the token after some ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.backends.protocol import MASKED, BackendInfo, Request, Stream
from inference.errors import InputError
from inference.job import Job
from inference.settings import Sampling


class Prediction(NamedTuple):
    """The next token's logits, and the ids that they follow."""

    ids: Sequence[int]
    logits: np.ndarray  # [vocabulary]

    def logprobs(self) -> np.ndarray:
        shifted = self.logits.astype(np.float64) - self.logits.max()
        return shifted - np.log(np.exp(shifted).sum())

    def after_sampling(self, sampling: Sampling) -> np.ndarray:
        """Return every token's probability of being sampled under these settings."""
        from inference.backends.sampling import first_token_probabilities  # torch is slow to import

        return first_token_probabilities(self.logits, sampling, self.ids)


def why_no_prediction(info: BackendInfo) -> str | None:
    """Return the reason why this model cannot give a `Prediction`, or None if it can."""
    if info.is_masked:
        return MASKED
    if not info.has_whole_distribution:
        return "This model's back end gives only its likeliest tokens, not all that may come next"
    return None


def check_can_predict(info: BackendInfo) -> None:
    if why := why_no_prediction(info):
        raise InputError(f"{why}; choose a causal model that runs on this machine.")


def request_prediction(job: Job, ids: Sequence[int]) -> Stream:
    """Submit a request for the logits after `ids`, and return without waiting.

    Requests that are submitted together share forward passes.
    """
    first_scored = len(ids)  # past the end, so that only the next token is predicted
    request = Request.to_score(tuple(ids), first_scored, alternatives=0, extra="logits")
    return job.submit(request)


def wait_for_prediction(stream: Stream, ids: Sequence[int]) -> Prediction:
    """Wait for the stream's only step, and return its logits as a `Prediction`."""
    # Each step of a stream puts its logits in `stream.extra`.
    (logits,) = [stream.extra for _ in stream]  # [1, vocabulary]
    return Prediction(ids, logits[0].cpu().numpy())


def top_indices(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest values, the highest first."""
    indices = np.arange(len(values))
    if count < len(values):
        # A partition avoids sorting all the values. Equal ones stay in the order of their indices.
        indices = np.sort(np.argpartition(values, -count)[-count:])
    return indices[np.argsort(-values[indices], kind="stable")]
