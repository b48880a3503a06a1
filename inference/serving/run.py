"""The one way that a visitor's request reaches a model, from the page, HTTP or Gradio's API."""

import hmac
import secrets
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Self

from inference.analysis import UNKNOWN_TOTAL, Analysis, Part, Progress, Whole
from inference.backends.protocol import Cancel
from inference.limits import Limits
from inference.serving.admission import Admission
from inference.serving.caller_errors import for_a_caller
from inference.serving.pool import ModelPool
from inference.serving.result_store import ResultStore
from inference.serving.zero_gpu import with_gpu
from inference.text.vocabulary import Vocabulary


class Loading(Progress[Any]):
    """The progress step that a run yields again and again while its model loads."""


class Service:
    """What all the requests to one server share."""

    def __init__(self, pool: ModelPool, limits: Limits) -> None:
        self.pool = pool
        self.limits = limits
        self.admission = Admission(limits)
        self.result_store = ResultStore()
        self.secret = secrets.token_bytes()  # so that nobody can work out a visitor's cache salt
        # This is `_start` itself, except on ZeroGPU, where it runs `_start` in a worker process.
        self.start = with_gpu(self._start, pool.bytes_of)

    def _start(
        self,
        names: Sequence[str],
        cancel: Cancel,
        analysis: Callable[..., Analysis[Part, Whole]],
        *arguments: object,
    ) -> Analysis[Part, Whole]:
        """Call the analysis with a `Job` for each of these loaded models, and the `arguments`."""
        jobs = [self.pool.loaded()[name].job(cancel, self.limits) for name in names]
        return analysis(*jobs, *arguments)

    def model_name(self, requested: Any) -> str:
        """Return the requested model's name once it is checked, or the first model's for None."""
        name = self.pool.names[0] if requested is None else requested
        self.pool.check_name(name)
        return name


class Run:
    """One request. It takes a place in the queue when it is made, or raises `Busy`.

    Setting its `cancel` frees the place and stops the model. Leaving a `with` block does that too.
    """

    vocabulary: Vocabulary  # of the first model of the latest `perform`, once that is loaded

    def __init__(self, service: Service, address: str) -> None:
        self._service = service
        self.cancel = Cancel()
        service.admission.admit(address, self.cancel)
        self.set_cache_salt()  # by address, until a caller adds more identifiers

    def set_cache_salt(self, *identifiers: object) -> None:
        """Set the salt of the prefix cache from the visitor's address and the `identifiers`.

        Those tell apart visitors at one address, as a browser's session id does. A visitor reuses
        only prefixes with their own salt, or a fast answer would reveal what another had sent.
        """
        visitor = ascii([self.cancel.visitor, *identifiers]).encode()
        self.cancel.cache_salt = hmac.new(self._service.secret, visitor, "sha256").hexdigest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel.set()

    def perform(
        self,
        analysis: Callable[..., Analysis[Part, Whole]],
        models: str | tuple[str, str],
        *arguments: object,
    ) -> Analysis[Part, Whole]:
        """Wait for the models, and call the analysis with a `Job` for each and the `arguments`.

        On ZeroGPU, the analysis, its arguments, its steps and its result must all be picklable.
        """
        names = models if isinstance(models, tuple) else (models,)
        try:
            for name in names:
                self._service.pool.check_name(name)
            # The pool yields None while loading, and then the models. Closing releases them.
            with closing(self._service.pool.lease_together(names)) as leasing:
                while (leased := next(leasing)) is None:
                    self.cancel.check()
                    yield Loading(done=0, total=UNKNOWN_TOTAL)
                # Callers need the first model's vocabulary to serialise the tokens in each step.
                self.vocabulary = leased[0].tokenizer.vocabulary
                result = yield from self._service.start(names, self.cancel, analysis, *arguments)
        except Exception as error:
            # Hide the server's internals, and any advice that only its operator can follow.
            raise for_a_caller(error) from None
        self.cancel.check()
        return result
