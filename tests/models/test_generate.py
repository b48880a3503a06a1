import io
import sys

import pytest
import torch

import token_surprise
from inference.generation import prompt_ids
from tests.helpers import SMOL, text_of, user
from tests.models.test_own_weights import train
from token_surprise.cli import main

QUESTION = "Question: How are you ? Answer:"
COLOSSAL = {"temperature": 1, "top_k": 50, "top_p": 0.95, "seed": 1}


def output_of(capsys, *flags):
    main(["generate", "--seed", "1", "--device", "cpu", *map(str, flags)])
    return capsys.readouterr().out


def test_a_completion_from_a_flag_or_standard_input(model, capsys, monkeypatch):
    expected = text_of(model.generate("Owls", seed=1, max_new_tokens=20, top_k=5)) + "\n"
    flags = ["--model", model.name, "--max-new-tokens", 20, "--top-k", 5]
    assert output_of(capsys, *flags, "--input", "Owls") == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Owls\n")))
    assert output_of(capsys, *flags) == expected


def test_a_system_prompt_makes_it_a_chat(smol, loaded_once, capsys):
    messages = [{"role": "system", "content": "Rhyme."}, *user("Hi")]
    flags = ["--model", SMOL, "--input", "Hi", "--system-prompt", "Rhyme.", "--max-new-tokens", 9]
    assert (
        output_of(capsys, *flags) == text_of(smol.chat(messages, seed=1, max_new_tokens=9)) + "\n"
    )


def test_colossal_defaults_to_gpt2_and_counts_the_prompt(gpt2, loaded_once, capsys):
    room = 20 - len(prompt_ids(gpt2.tokenizer, QUESTION))
    expected = text_of(gpt2.generate(QUESTION, max_new_tokens=room, **COLOSSAL))
    assert output_of(capsys, "--max_length", 20) == f"[Output]: {QUESTION}{expected}\n"


def test_colossal_with_a_checkpoint(tiny_folder, tmp_path, capsys):
    path, base = tmp_path / "actor.pt", tiny_folder("opt")
    torch.save(train(base, lora=True).state_dict(), path)
    model = token_surprise.load(base, checkpoint=path, device="cpu")
    room = 100 - len(prompt_ids(model.tokenizer, "Owls"))
    expected = text_of(model.generate("Owls", max_new_tokens=room, **COLOSSAL))
    flags = ["--model", "opt", "--pretrain", base, "--model_path", path, "--input", "Owls"]
    assert output_of(capsys, *flags) == f"[Output]: Owls{expected}\n"
    assert output_of(capsys, *flags, "--max_length", 2) == "[Output]: Owls\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "llama", "--max_length", 9], "needs --pretrain"),
        (["--model", "t5", "--max_length", 9], "one of gpt2, bloom, opt, llama"),
        (["--pretrain", SMOL], "is a llama model, not gpt2"),
        (["--max_length", 0], "--max_length must be"),
        (["--max_length", 9, "--max-new-tokens", 9], "do not go with"),
        (["--model_path", "missing.pt"], "no checkpoint file"),
        (["--input", ""], "empty"),
    ],
)
def test_bad_flags(flags, cause, capsys):
    with pytest.raises(SystemExit) as ended:
        output_of(capsys, *flags)
    assert ended.value.code == 2
    assert cause in capsys.readouterr().err
