"""Saying in one sentence why a model could not be loaded."""

import errno
import socket
from collections.abc import Iterator

from huggingface_hub import errors as hub_errors

from inference.errors import first_line, is_out_of_memory

ACCESS_DENIED = {401, 403}  # HTTP statuses


def explain_load_error(name: str, error: BaseException) -> str:
    """Return one sentence on why `name` could not be loaded, and what to do about it."""
    causes = list(_causes(error))

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    responses = [getattr(cause, "response", None) for cause in causes]
    statuses = {getattr(response, "status_code", None) for response in responses}
    if caused_by(hub_errors.GatedRepoError):
        return (
            f"{name} is gated; accept its terms at https://huggingface.co/{name} and set HF_TOKEN "
            "to your access token."
        )
    if caused_by(hub_errors.RevisionNotFoundError):
        return f"{name} has no such revision; check the branch, tag or commit given as `revision`."
    if caused_by(hub_errors.HFValidationError):
        return f"There is no folder {name!r}, and it is not a Hub name; check the spelling."
    if caused_by(hub_errors.RepositoryNotFoundError) or statuses & ACCESS_DENIED:
        return (
            f"There is no folder or public model named {name}; check the spelling, or set "
            "HF_TOKEN if it is private."
        )
    if caused_by(
        hub_errors.LocalEntryNotFoundError, ConnectionError, TimeoutError, socket.gaierror
    ):
        return (
            f"{name} is not downloaded yet and the Hub cannot be reached; check the network, or "
            "name a folder that holds the model."
        )
    if caused_by(hub_errors.EntryNotFoundError):
        return f"{name} lacks a file that is needed; if it holds GGUF files, give one as `gguf`."
    if any(getattr(cause, "errno", None) == errno.ENOSPC for cause in causes):
        return f"The disk is full, so {name} cannot be downloaded; free space or move HF_HOME."
    if any(is_out_of_memory(cause) for cause in causes):
        return f"There is too little memory for {name}; choose a smaller one, or `quantize`."
    if "offload_folder" in str(error):
        return f"{name} does not fit in the memory given; name an `offload_folder` for the rest."
    if "trust_remote_code" in str(error):
        return f"{name} comes with code of its own; if you trust it, pass `trust_remote_code=True`."
    return f"{name} could not be loaded ({first_line(error)}); check its files and try again."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and each one that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
