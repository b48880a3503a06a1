"""What goes into a paper: arrays, the methods, figures without captions, and the version."""

import re
from importlib import metadata
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
import yaml

import token_surprise
from tests.helpers import GPT2, ROOT
from tests.unit.test_hosted import STEPS, chat
from token_surprise.cli import main


def words_in(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


def test_arrays_have_nan_where_a_token_has_no_number(model):
    scores = model.score("Owls hunt.", start_token=False)
    table = scores.to_dataframe()
    columns = {"logprobs": "logprob", "surprisals": "surprisal", "ranks": "rank"}
    for name, column in (columns | {"entropies": "entropy"}).items():
        found = getattr(scores, name)
        assert np.isnan(found).tolist() == [True] + [False] * (len(scores.tokens) - 1)
        assert found[1:].tolist() == table[column][1:].tolist()


def test_the_methods_say_what_was_done_and_cite_only_that(gpt2, bert):
    scores = gpt2.score("Owls hunt mice.", window=64)
    paragraph, reference = token_surprise.methods([scores, scores]).split("\n\n")
    facts = [token_surprise.__version__, GPT2, gpt2.info.revision, "bits", "<|endoftext|>", "64"]
    assert [fact for fact in facts if fact not in paragraph] == []
    assert reference.startswith("Pimentel")

    without = token_surprise.methods([scores, gpt2.score("Owls hunt.", start_token=False)])
    assert "No start token" in without
    assert without.count("computed with") == 2
    masked = token_surprise.methods(bert.score("Owls hunt."))
    assert re.findall(r"\n\n(\w+)", masked) == ["Salazar", "Kauf"]
    hosted = token_surprise.methods(token_surprise.from_response(chat(STEPS)))
    assert "the host of far" in hosted
    assert "window" not in hosted


def test_a_figure_can_leave_out_its_caption(model, tmp_path, loaded_once, tiny_folder):
    rows = pandas.DataFrame({"text": ["Owls hunt.", "Rain fell."], "condition": ["a", "b"]})
    scores, path = model.score("Owls hunt.", "Rain fell."), tmp_path / "figure.svg"
    compared = token_surprise.compare(scores, model.score("Owls hunt."))
    means = token_surprise.conditions(model.score_file(rows))
    for result in (scores, compared, means, model.next_tokens("Owls")):
        for caption in (True, False):
            token_surprise.export(result, path, caption=caption)
            assert ("precision" in words_in(path)) == caption
    assert scores.plot().layout.title.text
    assert not scores.plot(caption=False).layout.title.text

    main(
        ["score", "--model", tiny_folder(), "--text", "Owls", "--no-caption", "--output", str(path)]
    )
    assert "bits of surprisal" in words_in(path)
    assert "precision" not in words_in(path)

    rows.to_csv(tmp_path / "rows.csv", index=False)
    summarise = ["score", str(tmp_path / "rows.csv"), "--model", tiny_folder(), "--summary"]
    for flag in ("--caption", "--no-caption"):
        main([*summarise, flag, "--output", str(path)])
        assert ("precision" in words_in(path)) == (flag == "--caption")


def test_a_figure_wraps_a_long_heading_and_marks_a_shortened_label(tiny_folder, tmp_path):
    names = [f"{letter} is a condition whose name goes on and on" for letter in "abcdefgh"]
    rows = pandas.DataFrame({"text": ["Owls hunt."] * len(names), "condition": names})
    label = "the model of the second run " * 6 + "at its end"
    scores = token_surprise.load(tiny_folder(), label=label).score_file(rows)
    path = tmp_path / "figure.svg"
    token_surprise.export(token_surprise.conditions(scores), path)

    lines = list(ElementTree.parse(path).iterfind(".//{*}text"))
    heading = [line.text for line in lines if line.get("font-weight")]
    assert " ".join(heading).endswith(label)
    assert max(map(len, heading)) < 90
    assert sum(line.text.endswith("…") for line in lines) == len(names)


def test_there_is_one_version(model, capsys):
    version = token_surprise.__version__
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"token-surprise {version}\n"
    assert metadata.version("token-surprise") == version
    assert model.score("Owls").to_dict()["settings"]["token_surprise_version"] == version
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == version
