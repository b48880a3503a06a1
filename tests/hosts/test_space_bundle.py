import shutil
import subprocess
import sys

import pytest
import torch
from huggingface_hub import metadata_load
from packaging.requirements import Requirement

from tests.helpers import ROOT, SMOL
from token_surprise.cli import main


def requirements(folder):
    lines = (folder / "requirements.txt").read_text().splitlines()
    return {each.name: each.specifier for each in map(Requirement, lines)}


def test_cards_and_requirements_follow_the_hosts_rules(tmp_path):
    main(["bundle", "space", str(tmp_path), "--model", SMOL])
    for folder in (tmp_path, ROOT):
        card = metadata_load(folder / "README.md")
        assert (card["sdk"], card["python_version"]) == ("gradio", "3.12")
        assert card["sdk_version"] in requirements(ROOT)["gradio"]
        assert len(card["short_description"]) <= 60
        assert (folder / card["app_file"]).exists()
    assert metadata_load(tmp_path / "README.md")["models"] == [SMOL]
    needed = requirements(tmp_path)
    assert not needed.keys() & {"gradio", "spaces"}
    assert torch.__version__ in needed["torch"]
    assert "2.14.0" not in needed["torch"]


def test_a_bundle_never_overwrites_and_is_never_half_written(tmp_path, tiny_folder, capsys):
    (tmp_path / "mine.txt").touch()
    for folder, extra in [(tmp_path, []), (tmp_path / "new", ["--checkpoint", "missing.pt"])]:
        with pytest.raises(SystemExit):
            main(["bundle", "space", str(folder), "--model", tiny_folder(), *extra])
    assert "not an empty folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.own_environment
def test_importing_the_app_gives_demo_without_loading_a_model():
    script = "import app, sys; print(hasattr(app.demo, 'launch'), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)
    assert output.split() == [b"True", b"False"]


def test_a_bundle_takes_nothing_from_a_models_folder_but_the_model(tmp_path, tiny_folder, capsys):
    mine = shutil.copytree(tiny_folder(), tmp_path / "mine")
    own = sorted(path.name for path in mine.iterdir())
    for name in ("patients.txt", "results.json", "train.py", "wandb_config.json", "vocab_test.csv"):
        (mine / name).write_text("{}")
    main(["bundle", "space", str(tmp_path / "bundle"), "--model", str(mine)])
    assert sorted(path.name for path in (tmp_path / "bundle/model").iterdir()) == own
    assert "--private" in capsys.readouterr().err
