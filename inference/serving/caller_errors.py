"""Errors as a server's callers get them. Only its operator can change how a model is loaded."""

import logging

from inference.errors import SETTING, InputError, for_a_visitor
from inference.settings import LoadOptions

logger = logging.getLogger(__name__)

OPERATORS_SETTINGS = LoadOptions.specs().keys() - {"model", "chat_template_kwargs"}


def for_a_caller(error: Exception) -> InputError:
    """Advice that the caller could not follow goes to the log. It stands after a semicolon."""
    error = for_a_visitor(error)
    if not any(name in OPERATORS_SETTINGS for name, _ in SETTING.findall(str(error))):
        return error
    logger.warning("%s", error)
    fault = str(error).partition("; ")[0].rstrip(".")
    return type(error)(f"{fault}; tell the server's operator, whose log has more.", error.name)
