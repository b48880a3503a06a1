"""Finding a model in a folder or on the Hub, and saying why it cannot be had."""

import errno
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from safetensors import safe_open
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForMaskedLM,
)
from transformers.models.auto import modeling_auto

from inference.errors import InputError, first_line, is_out_of_memory
from inference.hub.gguf_config import complete_config
from inference.hub.gguf_file import GgufHeader, read_gguf_header
from inference.hub.model_files import check_files, check_leniently_read_files, model_files
from inference.hub.older_config import respell
from inference.hub.progress import progress_arguments
from inference.settings import DEFAULT_MODEL, LoadOptions


@dataclass(frozen=True)
class Source:
    name: str  # of the repository or the folder
    config: Any
    commit: str | None  # every file is taken from this one commit, which results record
    trust_remote_code: bool
    gguf: str | None = None  # the one file there that holds the whole model
    folder: Path = Path()  # where its files are on this machine
    gguf_header: GgufHeader | None = None
    is_whole: bool = False  # if so, an image side is loaded even where it could be left out
    is_in_memory: bool = False  # if so, its weights are their owner's, and must stay as they are

    @property
    def arguments(self) -> dict[str, Any]:
        file = {"gguf_file": self.gguf} if self.gguf else {}
        return {"revision": self.commit, "trust_remote_code": self.trust_remote_code, **file}

    @property
    def files(self) -> list[Path]:
        """List the model's files that are on this machine so far."""
        if self.gguf:
            return [self.folder / Path(self.gguf).name]
        return model_files(self.folder)

    @property
    def has_own_config(self) -> bool:
        """Tell whether the model's own code reads its configuration."""
        return not type(self.config).__module__.startswith("transformers.")

    @property
    def is_masked(self) -> bool:
        """transformers would load BERT and its kin as causal too, and give meaningless numbers."""
        is_listed = self.config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        return is_listed and not getattr(self.config, "is_decoder", False)

    @property
    def loader(self) -> Any:
        if self.is_masked:
            return AutoModelForMaskedLM
        is_causal = self.config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        has_image_side = _also_sees(self.config) and (self.is_whole or not is_causal)
        return AutoModelForImageTextToText if has_image_side else AutoModelForCausalLM

    @property
    def quantization(self) -> str | None:
        """The method by which the stored weights are quantized already."""
        stored = getattr(self.config, "quantization_config", None)
        if not stored:
            return None
        fields = (
            stored if isinstance(stored, dict) else stored.to_dict()
        )  # a loaded model has an object
        method = fields.get("quant_method", "unknown")
        return str(getattr(method, "value", method))

    @property
    def has_own_kernels(self) -> bool:
        """GPTQ, AWQ, FP8 and the like run on kernels that take 16 bits or fewer."""
        return self.quantization not in (None, "bitsandbytes")


def find_source(options: LoadOptions) -> Source:
    """Check that the model is there and predicts text, without loading its weights."""
    name, gguf = _located(options)
    with explained_failures(options.model):
        path, commit = find_file(name, gguf or "config.json", options.revision)
        header = read_gguf_header(path, options) if gguf else None
        source = Source(name, None, commit, options.trust_remote_code, gguf, path.parent, header)
        source = replace(source, config=AutoConfig.from_pretrained(name, **source.arguments))
        if header:
            complete_config(source.config, header)
        elif transformers.__version__.startswith("4.") and not source.has_own_config:
            stored = respell(json.loads(path.read_text(encoding="utf-8")), options.model)
            source = replace(source, config=type(source.config).from_dict(stored))
        if not gguf:
            check_leniently_read_files(options.model, path.parent)
    check_kind(replace(source, name=options.model), is_remote=bool(options.vllm_url))
    if options.adapter and _is_adapted_whole(options.adapter):
        return replace(source, is_whole=True)
    if source.config.model_type == "gemma3n":  # its image side needs timm
        return replace(source, config=source.config.get_text_config())
    return source


def _located(options: LoadOptions) -> tuple[str, str | None]:
    """A GGUF file on this machine may be named as the model itself."""
    path = Path(options.model)
    if options.gguf or path.suffix.lower() != ".gguf" or path.is_dir():
        return options.model, options.gguf
    if not path.is_file():
        raise InputError(
            f"There is no file {path}; for a file on the Hub, give its name as `gguf`."
        )
    return str(path.parent), path.name


def check_kind(source: Source, is_remote: bool = False) -> None:
    """Refuse a model that cannot score a text."""
    name, config, kind = source.name, source.config, source.config.model_type
    is_known = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    is_own = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    can_run = not is_remote if source.is_masked else is_known or is_own or _also_sees(config)
    if config.is_encoder_decoder or not can_run:
        raise InputError(
            f"{name} is a {kind} model, which does not predict text from left to right; choose a "
            f"causal language model such as {DEFAULT_MODEL}."
        )


def _also_sees(config: Any) -> bool:
    return config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


def _is_adapted_whole(adapter: str) -> bool:
    """Tell whether an adapter was trained on a model with its image side, whose names differ."""
    with suppress(Exception):  # loading the adapter will say what is wrong
        path, _ = find_file(adapter, "adapter_model.safetensors", None)
        with safe_open(path, "pt") as file:
            return any(".language_model." in name for name in file.keys())  # noqa: SIM118
    return False


def find_file(name: str, filename: str, revision: str | None) -> tuple[Path, str | None]:
    """One of a model's files, and the commit that it belongs to. A folder has no commit."""
    if os.path.isdir(name):
        if revision:
            raise InputError(f"{name} is a folder, which has no revisions; leave out `revision`.")
        if not Path(name, filename).is_file():
            advice = "name a folder written by save_pretrained"
            is_gguf = filename.lower().endswith(".gguf") or any(Path(name).glob("*.gguf"))
            advice = "give one of its GGUF files as `gguf`" if is_gguf else advice
            raise InputError(f"{name} has no {filename}; {advice}.")
        return Path(name, filename), None
    if not try_to_load_from_cache(name, filename, revision=revision):
        # Fails at once without a network, where a download would go on trying for half a minute.
        get_hf_file_metadata(hf_hub_url(name, filename, revision=revision))
    path = Path(hf_hub_download(name, filename, revision=revision, **progress_arguments(filename)))
    return path, path.parent.name


@contextmanager
def explained_failures(name: str, source: Source | None = None) -> Iterator[None]:
    """Turn whatever goes wrong while loading `name` into one sentence.

    Libraries seldom say which file they choked on, so the `source`'s files are looked at.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if source:
            check_files(name, source.files)
        raise InputError(_explain(name, error)) from error


def _explain(name: str, error: BaseException) -> str:
    causes = list(_causes(error))

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    if caused_by(hub_errors.GatedRepoError):
        return (
            f"{name} is gated; accept its terms at https://huggingface.co/{name} and set HF_TOKEN "
            "to your access token."
        )
    if caused_by(hub_errors.RevisionNotFoundError):
        return f"{name} has no such revision; check the branch, tag or commit given as `revision`."
    if caused_by(hub_errors.HFValidationError):
        return f"There is no folder {name!r}, and it is not a Hub name; check the spelling."
    if caused_by(hub_errors.RepositoryNotFoundError) or statuses & {401, 403}:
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
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
