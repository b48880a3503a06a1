"""Folders that a host can run as they are: our packages, an entry file, and perhaps weights."""

import os
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huggingface_hub import list_repo_files, snapshot_download

from inference.backends.factory import check_for_another_machine
from inference.errors import InputError
from inference.hub.model_files import is_model_file
from inference.hub.source import Source, explained_failures, find_file, find_source
from inference.settings import LoadOptions, Settings
from token_surprise.hosting import hosts
from token_surprise.hosting.endpoint import HandlerOptions
from token_surprise.hosting.endpoint_models import check_for_endpoint

PACKAGES = ("inference", "components", "token_surprise")


def write_bundle(
    host: str, folder: Path, loading: LoadOptions, handler: HandlerOptions, with_weights: bool
) -> None:
    """Fill a new or empty folder with all that the `host`, a space or an endpoint, needs.

    A local model is always copied into it, and one from the Hub only `with_weights`.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder; choose a new one.")
    source = find_source(loading)
    check_for_another_machine(loading, source)
    settings = _non_defaults(loading)
    if host == "endpoint":
        check_for_endpoint(loading.model, source)
        settings |= _non_defaults(handler)
    settings["model"] = loading.model
    try:
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.resolve().parent) as scratch:
            staging = Path(scratch, "bundle")  # so that a failure leaves no half bundle
            staging.mkdir()
            _fill_bundle(staging, host, loading, source, settings, with_weights)
            shutil.copytree(staging, folder, dirs_exist_ok=True, copy_function=os.replace)
    except OSError as error:
        raise InputError(f"Cannot write {folder} ({error}); choose another.") from error


def _fill_bundle(
    staging: Path,
    host: str,
    loading: LoadOptions,
    source: Source,
    settings: dict[str, Any],
    with_weights: bool,
) -> None:
    """Copy any weights and our packages into `staging`, and write the host's own files there.

    The host's entry file gets `settings` as its defaults.
    """
    settings = dict(settings)
    path_by_setting = _copy_checkpoint_and_adapter(loading, staging)
    is_local_model = os.path.isdir(source.name)
    if with_weights or is_local_model:
        # An Endpoint's model is the repository itself.
        path_by_setting["model"] = "." if host == "endpoint" else "model"
        _copy_model(loading, source, staging / path_by_setting["model"])
        settings.pop("revision", None)  # the copy is that revision
        if source.gguf:
            settings["gguf"] = source.gguf
    _copy_packages(staging)
    for name, text in hosts.files(host, settings, path_by_setting).items():
        (staging / name).write_text(text, encoding="utf-8")


def _non_defaults(settings: Settings) -> dict[str, Any]:
    """Return the settings whose values differ from their defaults."""
    specs = settings.specs()
    return {name: value for name, value in asdict(settings).items() if value != specs[name].default}


def _copy_packages(staging: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__")
    for package in PACKAGES:
        shutil.copytree(hosts.INSTALLED / package, staging / package, ignore=ignored)


def _copy_checkpoint_and_adapter(loading: LoadOptions, staging: Path) -> dict[str, str]:
    """Copy any checkpoint and local adapter, and return their paths in the bundle, by setting."""
    path_by_setting = {}
    if loading.checkpoint:
        if not os.path.isfile(loading.checkpoint):
            raise InputError(f"There is no checkpoint file {loading.checkpoint}; check the name.")
        path_by_setting["checkpoint"] = "checkpoint" + Path(loading.checkpoint).suffix
        shutil.copyfile(loading.checkpoint, staging / path_by_setting["checkpoint"])
    if loading.adapter and os.path.isdir(loading.adapter):
        path_by_setting["adapter"] = "adapter"
        _copy_files(loading, Path(loading.adapter), staging / "adapter")
    return path_by_setting


def _copy_model(loading: LoadOptions, source: Source, target: Path) -> None:
    """Copy a model from its GGUF file, from its folder or from the Hub."""
    if source.gguf:
        path, _ = find_file(source.name, source.gguf, source.commit)
        (target / source.gguf).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / source.gguf)
        return
    if os.path.isdir(loading.model):
        _copy_files(loading, Path(loading.model), target)
        return
    with explained_failures(loading.model):
        names = _needed_files(loading, list_repo_files(loading.model, revision=source.commit))
        origin = snapshot_download(loading.model, revision=source.commit, allow_patterns=names)
    _copy_files(loading, Path(origin), target)


def _copy_files(loading: LoadOptions, origin: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for name in _needed_files(loading, os.listdir(origin)):
        shutil.copyfile(origin / name, target / name)


def _needed_files(loading: LoadOptions, names: list[str]) -> list[str]:
    """Pick the files to bundle: the weights in one format, with their configs and tokenizer.

    Python files are kept only with `trust_remote_code`. Other files are left out, since a
    model's folder may hold private ones.
    """
    names = [name for name in names if is_model_file(name)]
    if any(name.endswith(".safetensors") for name in names):
        names = [name for name in names if not name.endswith((".bin", ".bin.index.json"))]
    if not loading.trust_remote_code:
        names = [name for name in names if not name.endswith(".py")]
    return names
