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

# These are generous guesses, and have not been measured on the host. A step is one decoding
# pass, a character is one of the input, and a GB is one of the model's weights.
START_SECONDS = 5
STEP_SECONDS = 0.03
STEP_SECONDS_PER_GB = 0.001
CHARACTER_SECONDS = 1e-4
CHARACTER_SECONDS_PER_GB = 1e-5
REPLIES_IN_A_STEP = 32
RESERVATION_FACTOR = 1.5  # ZeroGPU reserves this many times the duration that it is asked for
USUAL_LONGEST_REPLY = 1024  # tokens; to reserve for more would use up a visitor's whole quota

# It takes the models' names, a `Cancel`, an analysis, and that one's arguments.
Start = Callable[..., Analysis[Any, Any]]


class _Finished(NamedTuple):
    """The worker's last item, which carries the analysis's result."""

    result: object


def seconds_for(analysis: object, arguments: Sequence[object], model_bytes: float) -> int:
    """Guess how long an analysis takes, from the texts among its arguments.

    An argument that has `max_new_tokens` asks for a reply, or for as many as its `replies`.
    """
    gigabytes = model_bytes / 1e9
    characters = _count_characters(arguments)
    if hasattr(analysis, "characters_read"):  # `@rereads` marked it as reading its text again
        characters = analysis.characters_read(characters)
    decode_steps = 0
    for argument in arguments:
        if hasattr(argument, "max_new_tokens"):
            batches = math.ceil(getattr(argument, "replies", 1) / REPLIES_IN_A_STEP)
            decode_steps += argument.max_new_tokens * batches
    decode_seconds = decode_steps * (STEP_SECONDS + gigabytes * STEP_SECONDS_PER_GB)
    prefill_seconds = characters * (CHARACTER_SECONDS + gigabytes * CHARACTER_SECONDS_PER_GB)
    return math.ceil(START_SECONDS + decode_seconds + prefill_seconds)


def _count_characters(value: object) -> int:
    """Count the characters in nested arguments. Any other object counts as its `str`."""
    if isinstance(value, Entry):
        return _count_characters([value.text, value.context])
    if isinstance(value, list | tuple):
        return sum(_count_characters(item) for item in value)
    return len(str(value))


def with_gpu(start: Start, bytes_of: Callable[[str], float]) -> Start:
    """Wrap `start` so that its analyses run in ZeroGPU's worker. Off ZeroGPU, return `start`."""
    if not is_zero_gpu():
        return start

    def seconds(names: Sequence[str], _: Cancel, analysis: object, *arguments: object) -> int:
        """Return the duration to ask ZeroGPU for, given the arguments of `in_worker`."""
        model_bytes = max(bytes_of(name) for name in names)
        seconds_needed = seconds_for(analysis, arguments, model_bytes)
        # ZeroGPU multiplies the duration that it is asked for by this factor, so divide by it.
        return math.ceil(seconds_needed / RESERVATION_FACTOR)

    @spaces.GPU(duration=seconds)
    def in_worker(*call: object) -> Iterator[object]:
        """Yield the analysis's progress, and then its result or its error.

        ZeroGPU passes on neither a generator's result nor the text of its error.
        """
        try:
            result = yield from start(*call)
            yield _Finished(result)
        except Exception as error:
            yield for_a_caller(error)

    def from_worker(names: Sequence[str], cancel: Cancel, *rest: object) -> Analysis[Any, Any]:
        """Turn the worker's items back into an analysis's progress, result and error."""
        try:
            with closing(in_worker(names, cancel, *rest)) as items:
                for item in items:
                    cancel.check()  # the worker's copy of `cancel` is never set
                    if isinstance(item, InputError):
                        raise item
                    if isinstance(item, _Finished):  # the last item
                        result = item.result
                    else:
                        yield item
        except Exception as error:
            # ZeroGPU's own errors, such as a spent quota, come as Gradio's, and hold markup.
            if message := getattr(error, "message", None):
                raise Busy(re.sub("<[^>]*>", "", message)) from None
            raise
        return result

    return from_worker
