import io
import json
import logging
import os
import re
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.helpers import GPT2, ROOT
from token_surprise import compare
from token_surprise.cli import App, main


@pytest.fixture(autouse=True)
def setting(tiny_folder, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", tiny_folder())
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.chdir(tmp_path)


def json_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_json_is_what_python_gives(model, capsys):
    flags = ["--no-start-token", "--window", "4", "--stride", "3", "--device", "cpu"]
    main(["score", "--text", "Owls hunt 🦔", "--format", "json", *flags])
    expected = model.score("Owls hunt 🦔", start_token=False, window=4, stride=3)
    assert json_lines(capsys) == [expected.to_dict()]


def test_files_and_standard_input_give_a_line_each(tmp_path, monkeypatch, capsys):
    (tmp_path / "a.txt").write_text("Rain\r\nfell", encoding="utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Zoë".encode())))
    main(["score", "a.txt", "-", "--format", "json"])
    assert [line["text"] for line in json_lines(capsys)] == ["Rain\nfell", "Zoë"]


def test_terminal_output_is_coloured_and_the_text_cannot_steer_it(capsys, monkeypatch):
    main(["score", "--text", "Owls\x1b[2J hunt"])
    coloured = capsys.readouterr().out
    assert "48;5;" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured).startswith("Owls\\x1b[2J hunt\n")
    monkeypatch.setenv("NO_COLOR", "1")
    main(["score", "--text", "Owls\x1b[2J hunt"])
    plain = capsys.readouterr().out
    assert "\x1b" not in plain
    assert "perplexity" in plain


def test_an_output_file_is_written_whole_or_not_at_all(tmp_path):
    main(["score", "--text", "Owls", "--format", "json", "--output", "out.json"])
    with pytest.raises(SystemExit):
        main(["score", "--text", "Rain", "--window", "99999", "--output", "out.json"])
    assert json.loads((tmp_path / "out.json").read_text())["text"] == "Owls"
    assert os.listdir(tmp_path) == ["out.json"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "required: COMMAND"),
        (["score", "--text", ""], "is empty"),
        (["score", "missing.txt"], "Cannot read missing.txt"),
        (["score", "a.txt", "--text", "b"], "one or the other"),
        (["score", "a.txt", "--output", "./a.txt"], "also an input"),
        (["score", "a.txt", "--output", "no/such/folder"], "Cannot write"),
        (["score", "a.txt", "--window", "wide"], "--window must be a whole number"),
        (["score", "a.txt", "--format", "pdf"], "invalid choice"),
        (["score", "a.txt", "--model", "./nowhere"], "no folder"),
        (["compare", "a.txt"], "Give --model twice"),
        (["compare", "a.txt", "--model", "a", "--model", "a,bits=8"], "no setting 'bits'"),
        (["serve", "--port", "99999"], "--port must be"),
        (["serve", "--auth", "me"], "USER:PASSWORD"),
    ],
)
def test_bad_input_gets_one_sentence_and_status_2(arguments, cause, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("Owls")
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    output = capsys.readouterr()
    assert (ended.value.code, output.out) == (2, "")
    assert len(output.err.splitlines()) == 1
    assert cause in output.err


def run_python(*arguments):
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [sys.executable, *arguments], env=variables, capture_output=True, text=True
    )


def test_help_imports_neither_torch_nor_gradio():
    result = run_python("-X", "importtime", "-m", "token_surprise", "score", "--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--no-start-token" in result.stdout
    assert "inference.settings" in imported
    assert not imported & {"torch", "gradio", "transformers"}


def test_a_users_own_inference_module_gets_a_clear_message(tmp_path):
    (tmp_path / "inference.py").write_text("")
    result = run_python("-c", "import token_surprise")
    assert "inference.py hides Token Surprise's own 'inference' package" in result.stderr


def test_compare_two_contexts_or_two_models(model, gpt2, loaded_once, capsys):
    flags = ["compare", "--text", "Owls hunt.", "--format", "json", "--device", "cpu"]
    main([*flags, "--context", "", "--context", "Rhyme.", "--question", "Who?"])
    main([*flags, "--model", model.name, "--model", gpt2.name])
    main([*flags, "--model", model.name, "--model", f"{model.name},quantize=8bit"])
    contexts, models, quantized = json_lines(capsys)
    prompted = [{"role": "system", "content": "Rhyme."}, {"role": "user", "content": "Who?"}]
    assert contexts["bits_b"] == pytest.approx(model.score("Owls hunt.", prompted).summary.bits)
    assert models == compare(model.score("Owls hunt."), gpt2.score("Owls hunt.")).to_dict()
    assert [quantized[side]["settings"]["quantize"] for side in "ab"] == [None, "8bit"]
    main(["compare", "--text", "Owls hunt.", "--context", "a", "--context", "b"])
    assert "bits from A to B" in capsys.readouterr().out


def test_serve_offers_gpt2_too_unless_a_model_is_named(monkeypatch):
    assert len(App([]).page.pool.names) == 1
    assert App(["--model", "a", "--model", "b"]).page.pool.names == ["a", "b"]
    monkeypatch.delenv("TOKEN_SURPRISE_MODEL")
    assert App([]).page.pool.names == ["HuggingFaceTB/SmolLM2-360M-Instruct", GPT2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["score", "Owls hunt."], "put --text before it"),
        (["score", "--text", "a", "--output", "."], "it is a folder"),
        (["score", "--text", "a", "--output", "/proc/scores.csv"], "Cannot write"),
        (["score", "--text", "a", "--output", "x" * 300], "Cannot write"),
        (["score", "--text", "a", "--window", "9999"], "smaller window"),
        (["score", "--text", "a", "--stride", "9999"], "smaller than the window"),
        (["score", "--text", "a", "--adapter", "./nowhere"], "no folder"),
        (["generate", "--input", "a", "--checkpoint", "nowhere.pt"], "no checkpoint file"),
        (["compare", "--text", "a", "--model", GPT2, "--model", "./nowhere"], "no folder"),
        (["serve", "--port", "BUSY"], "it is in use"),
    ],
)
def test_what_can_be_known_is_said_before_any_weights_load(arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr(
        "inference.backends.local.loading.load_weights", lambda *_: pytest.fail("loaded")
    )
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(SystemExit) as ended:
        main([each.replace("BUSY", str(busy.getsockname()[1])) for each in arguments])
    assert (ended.value.code, cause in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["score", "\x1b[2Jmissing.txt"],
        ["score", "--text", "a", "--model", "\x1b[2J"],
        ["score", "--text", "a", "--output", "\x1b[2J/out.csv"],
        ["score", "--\x1b[2J"],
        ["score", "--text", "a", "--resume", "--output", "\x1b[2J.csv"],  # this one is only logged
    ],
)
def test_a_name_in_a_message_cannot_steer_the_terminal(arguments, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # as in a new process
    with suppress(SystemExit):
        main(arguments)
    said = capsys.readouterr().err
    assert ("\x1b" in said, r"\x1b[2J" in said) == (False, True)
