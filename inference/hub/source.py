"""Finding a model in a folder or on the Hub, and reading its configuration."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import transformers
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

from inference.errors import InputError
from inference.hub.gguf_config import complete_config
from inference.hub.gguf_file import GgufHeader, read_gguf_header
from inference.hub.load_errors import explain_load_error
from inference.hub.model_files import check_files, check_for_silent_damage, model_files
from inference.hub.older_config import to_older_config
from inference.hub.progress import progress_arguments
from inference.settings import DEFAULT_MODEL, LoadOptions

if TYPE_CHECKING:
    from transformers import PretrainedConfig


@dataclass(frozen=True)
class Source:
    """Where a model's files are, and what kind of model they hold."""

    name: str  # of the repository or the folder
    config: "PretrainedConfig"
    commit: str | None  # every file is taken from this one commit, which results record
    trust_remote_code: bool
    gguf: str | None = None  # the one file there that holds the whole model
    folder: Path = Path()  # where its files are on this machine
    gguf_header: GgufHeader | None = None
    needs_vision_tower: bool = False  # if so, load the tower even where it could be left out
    is_in_memory: bool = False  # if so, its weights are their owner's, and must stay as they are

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that `from_pretrained` needs to read these same files."""
        file = {"gguf_file": self.gguf} if self.gguf else {}
        return {"revision": self.commit, "trust_remote_code": self.trust_remote_code, **file}

    @property
    def files(self) -> list[Path]:
        """The model's files that are on this machine so far."""
        if self.gguf:
            return [self.folder / Path(self.gguf).name]
        return model_files(self.folder)

    @property
    def has_remote_config(self) -> bool:
        """Whether the config's class comes from the model's remote code, and not transformers."""
        return not type(self.config).__module__.startswith("transformers.")

    @property
    def is_masked(self) -> bool:
        """Whether it is a masked language model, such as BERT.

        transformers would load those as causal models too, and give meaningless numbers.
        """
        is_listed = self.config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        return is_listed and not getattr(self.config, "is_decoder", False)

    @property
    def loader(self) -> Any:
        """The Auto class of transformers that loads it."""
        if self.is_masked:
            return AutoModelForMaskedLM
        is_causal = self.config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        if _takes_images(self.config) and (self.needs_vision_tower or not is_causal):
            return AutoModelForImageTextToText
        return AutoModelForCausalLM

    @property
    def quantization(self) -> str | None:
        """The method by which the stored weights are quantized already."""
        stored = getattr(self.config, "quantization_config", None)
        if not stored:
            return None
        # config.json has a dict here, and a loaded model has an object.
        fields = stored if isinstance(stored, dict) else stored.to_dict()
        method = fields.get("quant_method", "unknown")
        return str(getattr(method, "value", method))

    @property
    def has_own_kernels(self) -> bool:
        """Whether the weights need their own low-precision kernels, as GPTQ, AWQ and FP8 do."""
        return self.quantization not in (None, "bitsandbytes")


def find_source(options: LoadOptions) -> Source:
    """Find the model and check that it predicts text, without loading its weights."""
    name, gguf = _name_and_gguf(options)
    with explained_failures(options.model):
        path, commit = find_file(name, gguf or "config.json", options.revision)
        header = read_gguf_header(path, options) if gguf else None
        source = Source(
            name=name,
            config=None,  # loading it needs `source.arguments`
            commit=commit,
            trust_remote_code=options.trust_remote_code,
            gguf=gguf,
            folder=path.parent,
            gguf_header=header,
        )
        source = replace(source, config=AutoConfig.from_pretrained(name, **source.arguments))
        if header:
            complete_config(source.config, header)
        elif transformers.__version__.startswith("4.") and not source.has_remote_config:
            # transformers 4 ignores the config keys that version 5 introduced, so convert them.
            stored = to_older_config(json.loads(path.read_text(encoding="utf-8")), options.model)
            source = replace(source, config=type(source.config).from_dict(stored))
        if not gguf:  # transformers loads some damaged files without an error
            check_for_silent_damage(options.model, path.parent)
    # A refusal must quote what the user typed. For a local GGUF file, `source.name` is its folder.
    as_user_named = replace(source, name=options.model)
    check_predicts_text(as_user_named, is_remote=bool(options.vllm_url))
    if options.adapter and _was_trained_with_vision_tower(options.adapter):
        return replace(source, needs_vision_tower=True)
    if source.config.model_type == "gemma3n":  # leave out its vision tower, which needs timm
        return replace(source, config=source.config.get_text_config())
    return source


def _name_and_gguf(options: LoadOptions) -> tuple[str, str | None]:
    """Return the repository or folder, and the GGUF file in it, if one is asked for.

    A GGUF file on this machine may be named as the model itself.
    """
    path = Path(options.model)
    if options.gguf or path.suffix.lower() != ".gguf" or path.is_dir():
        return options.model, options.gguf
    if not path.is_file():
        raise InputError(
            f"There is no file {path}; for a file on the Hub, give its name as `gguf`."
        )
    return str(path.parent), path.name


def check_predicts_text(source: Source, is_remote: bool = False) -> None:
    """Refuse a model that cannot score a text. With `is_remote`, vLLM would run it."""
    config = source.config
    is_causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    has_causal_remote_code = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    if source.is_masked:
        can_run = not is_remote  # a masked model is scored only in this process
    else:
        can_run = is_causal or has_causal_remote_code or _takes_images(config)
    if config.is_encoder_decoder or not can_run:
        raise InputError(
            f"{source.name} is a {config.model_type} model, which does not predict text from left "
            f"to right; choose a causal language model such as {DEFAULT_MODEL}."
        )


def _takes_images(config: "PretrainedConfig") -> bool:
    return config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


def _was_trained_with_vision_tower(adapter: str) -> bool:
    """Tell whether an adapter's base model had its vision tower, which changes its keys."""
    with suppress(Exception):  # loading the adapter will say what is wrong
        path, _ = find_file(adapter, "adapter_model.safetensors", revision=None)
        with safe_open(path, "pt") as file:
            return any(".language_model." in name for name in file.keys())  # noqa: SIM118
    return False


def find_file(name: str, filename: str, revision: str | None) -> tuple[Path, str | None]:
    """Return the path of one of a model's files, downloaded if need be, and its commit.

    A folder has no commit.
    """
    if os.path.isdir(name):
        if revision:
            raise InputError(f"{name} is a folder, which has no revisions; leave out `revision`.")
        if not Path(name, filename).is_file():
            if filename.lower().endswith(".gguf") or any(Path(name).glob("*.gguf")):
                advice = "give one of its GGUF files as `gguf`"
            else:
                advice = "name a folder written by save_pretrained"
            raise InputError(f"{name} has no {filename}; {advice}.")
        return Path(name, filename), None
    if not try_to_load_from_cache(name, filename, revision=revision):
        # Fails at once without a network, where a download would go on trying for half a minute.
        get_hf_file_metadata(hf_hub_url(name, filename, revision=revision))
    path = Path(hf_hub_download(name, filename, revision=revision, **progress_arguments(filename)))
    # The Hub's cache keeps it as snapshots/COMMIT/FILENAME, and the filename may have subfolders.
    subfolder_count = len(Path(filename).parent.parts)
    return path, path.parents[subfolder_count].name


@contextmanager
def explained_failures(name: str, source: Source | None = None) -> Iterator[None]:
    """Turn any error while loading `name` into an `InputError` of one sentence.

    Libraries seldom name a damaged file, so the `source`'s files are checked first.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if source:
            check_files(name, source.files)
        raise InputError(explain_load_error(name, error)) from error
