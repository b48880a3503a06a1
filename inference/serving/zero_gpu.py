"""On a ZeroGPU Space, the GPU exists only inside a decorated call, in a forked process."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from inference.analysis import Analysis
from inference.backends.protocol import Cancel
from inference.errors import Busy, InputError
from inference.files.entry import Entry
from inference.serving.caller_errors import for_a_caller
from inference.settings import is_zero_gpu

if is_zero_gpu():
    import spaces  # it must be imported before anything touches CUDA

# These are generous guesses, and have not been measured on the host.
START_SECONDS = 5
STEP_SECONDS, STEP_SECONDS_PER_GB = 0.03, 0.001
CHARACTER_SECONDS, CHARACTER_SECONDS_PER_GB = 1e-4, 1e-5
REPLIES_IN_A_STEP = 32
HOSTS_FACTOR = 1.5  # ZeroGPU reserves this many times the duration that it is asked for
USUAL_LONGEST_REPLY = 1024  # tokens; to reserve for more would use up a visitor's whole quota

# It takes the models' names, a `Cancel`, an analysis, and that one's arguments.
Start = Callable[..., Analysis[Any, Any]]


class _Ended(NamedTuple):
    result: Any


def seconds_for(analysis: Any, arguments: Sequence[Any], model_bytes: float) -> int:
    """Guess how long an analysis takes, from the texts among its arguments.

    An argument that has `max_new_tokens` asks for a reply, or for as many as its `replies`.
    """
    characters, size = _characters(arguments), model_bytes / 1e9
    if hasattr(analysis, "characters_read"):
        characters = analysis.characters_read(characters)
    steps = sum(
        each.max_new_tokens * math.ceil(getattr(each, "replies", 1) / REPLIES_IN_A_STEP)
        for each in arguments
        if hasattr(each, "max_new_tokens")
    )
    writing = steps * (STEP_SECONDS + size * STEP_SECONDS_PER_GB)
    reading = characters * (CHARACTER_SECONDS + size * CHARACTER_SECONDS_PER_GB)
    return math.ceil(START_SECONDS + writing + reading)


def _characters(value: Any) -> int:
    if isinstance(value, Entry):
        return _characters([value.text, value.context])
    return sum(map(_characters, value)) if isinstance(value, list | tuple) else len(str(value))


def with_gpu(start: Start, bytes_of: Callable[[str], float]) -> Start:
    """On ZeroGPU, give a `start` whose analyses run in a worker. Elsewhere nothing changes."""
    if not is_zero_gpu():
        return start

    def seconds(names: Sequence[str], _: Cancel, analysis: Any, *arguments: Any) -> int:
        return math.ceil(seconds_for(analysis, arguments, max(map(bytes_of, names))) / HOSTS_FACTOR)

    @spaces.GPU(duration=seconds)
    def in_worker(*call: Any) -> Iterator[Any]:
        """ZeroGPU passes on neither a generator's result nor the text of its error."""
        try:
            yield _Ended((yield from start(*call)))
        except Exception as error:
            yield for_a_caller(error)

    def from_worker(names: Sequence[str], cancel: Cancel, *rest: Any) -> Analysis[Any, Any]:
        try:
            with closing(in_worker(names, cancel, *rest)) as items:
                for item in items:
                    cancel.check()  # the worker has only a copy of it
                    if isinstance(item, InputError):
                        raise item
                    if not isinstance(item, _Ended):
                        yield item
        except Exception as error:
            # ZeroGPU's own errors, such as a spent quota, come as Gradio's, and hold markup.
            if message := getattr(error, "message", None):
                raise Busy(re.sub("<[^>]*>", "", message)) from None
            raise
        return item.result

    return from_worker
