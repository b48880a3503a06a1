"""Errors as a server's callers get them. Only its operator can change how a model is loaded."""

import logging

from inference.errors import SETTING, InputError, for_a_visitor
from inference.settings import LoadOptions

logger = logging.getLogger(__name__)

OPERATOR_SETTINGS = LoadOptions.specs().keys() - {"model", "chat_template_kwargs"}


def for_a_caller(error: Exception) -> InputError:
    """Return the error to show to a caller, without advice that only the operator can follow.

    Messages have the form "fault; advice". If one names a loading setting, the whole message is
    logged, and its advice is replaced by "tell the server's operator".
    """
    error = for_a_visitor(error)  # an unexpected error is logged, and becomes an `InputError`
    named_settings = {name for name, _ in SETTING.findall(str(error))}
    if named_settings.isdisjoint(OPERATOR_SETTINGS):
        return error
    logger.warning("%s", error)
    fault = str(error).partition("; ")[0].rstrip(".")
    return type(error)(f"{fault}; tell the server's operator, whose log has more.", error.name)
