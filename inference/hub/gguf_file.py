"""What a GGUF file says about its model, apart from the weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

from inference.errors import InputError
from inference.settings import LoadOptions

# transformers reads a few more, but fills in another model's defaults for settings that it misses.
ARCHITECTURES = (
    "gemma2",
    "gemma3",
    "gpt2",
    "lfm2",
    "llama",
    "mamba",
    "phi3",
    "starcoder2",
    "qwen2",
    "qwen2moe",
    "qwen3",
    "qwen3moe",
    "qwen35",
    "qwen35moe",
)


@dataclass(frozen=True)
class GgufHeader:
    """A GGUF file's metadata, with the few small tensors that hold RoPE's scaling."""

    name: str
    architecture: str
    model: dict[str, Any]  # by key, without the architecture's name in front
    tokenizer: dict[str, Any]
    chat_template: str | None
    rope_tensors: dict[str, list[float]]
    tensor_names: frozenset[str]

    def refusal(self, cause: str) -> InputError:
        """Return the error for a file that we would run wrongly: its name, and then `cause`."""
        return InputError(
            f"{self.name} {cause}, so its numbers would be wrong; use the model that it was made "
            "from."
        )


def read_gguf_header(path: Path, options: LoadOptions) -> GgufHeader:
    """Read a GGUF file's metadata, and refuse an architecture that we cannot run from it."""
    _check_file(path, options)
    import gguf  # absent from an Endpoint's bundle

    reader = gguf.GGUFReader(path)

    def fields_under(prefix: str) -> dict[str, Any]:
        keys = (key for key in reader.fields if key.startswith(prefix))
        return {key.removeprefix(prefix): reader.fields[key].contents() for key in keys}

    architecture = fields_under("general.")["architecture"]
    if architecture not in ARCHITECTURES:
        raise InputError(
            f"{path.name} is a {architecture} model, which we cannot read correctly from GGUF; use "
            "the model that it was made from."
        )
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    rope_tensors = {
        name: data.tolist() for name, data in tensors.items() if name.startswith("rope_")
    }
    return GgufHeader(
        name=path.name,
        architecture=architecture,
        model=fields_under(f"{architecture}."),
        tokenizer=fields_under("tokenizer.ggml."),
        chat_template=fields_under("tokenizer.chat_").get("template"),
        rope_tensors=rope_tensors,
        tensor_names=frozenset(tensors),
    )


def _check_file(path: Path, options: LoadOptions) -> None:
    """Refuse a file that is not GGUF, or that these options or this transformers cannot load."""
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{path.name} is not a GGUF file; download it again.")
    for name in ("quantize", "checkpoint"):
        if getattr(options, name):
            raise InputError(f"A GGUF file brings its own weights; leave out `{name}`.", name)
    if transformers.__version__.startswith("4."):
        raise InputError(
            f"transformers 4 reads the tokenizer and the settings of {path.name} wrongly; upgrade "
            "it, or use the model that the file was made from."
        )
