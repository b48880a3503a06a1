class InputError(ValueError):
    """A request that cannot be served. The message says what was wrong and what to do."""


class Unavailable(InputError):
    """Nothing is wrong with the request, but the model cannot take it now."""


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an error type for this: the CPU and Apple's GPU just say so in words."""
    phrases = ("out of memory", "can't allocate memory", "cannot allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of our sentences."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". :") if lines else type(error).__name__
