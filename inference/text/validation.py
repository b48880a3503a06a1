"""Refusing what is not a text that a tokenizer can take."""

from inference.errors import InputError


def check_text(text: object, name: str) -> str:
    """Return the text if it is a string that UTF-8 can hold. An error calls it by this `name`."""
    if not isinstance(text, str):
        raise InputError(f"The {name} must be a string, not {type(text).__name__}.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"The {name} holds a broken character (U+{ord(text[error.start]):04X}) at position "
            f"{error.start}; remove it or save the text as UTF-8."
        ) from None
    return text
