import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from inference.errors import InputError
from inference.settings import LoadOptions, Sampling, ScoreOptions


def test_numpy_numbers_paths_and_one_text_become_plain_values():
    given = {"seed": np.int64(2**62 + 1), "top_k": 5.0, "top_p": np.float32(0.5), "temperature": 1}
    sampling = Sampling(**given, stop="\\n")
    values = [getattr(sampling, name) for name in given]
    assert values == [2**62 + 1, 5, 0.5, 1]
    assert [*map(type, values)] == [int, int, float, float]
    assert (sampling.stop, Sampling(stop=["a", "b"]).stop) == (("\\n",), ("a", "b"))
    assert LoadOptions(model=Path("owls")).model == "owls"
    assert pickle.loads(pickle.dumps(sampling)) == sampling


@pytest.mark.parametrize(
    ("kind", "name", "value", "takes"),
    [
        (Sampling, "top_k", True, "a whole number of at least 0"),
        (Sampling, "top_k", "5", "a whole number of at least 0"),
        (Sampling, "seed", 0.5, "a whole number"),
        pytest.param(Sampling, "seed", 10**400, "a whole number", id="beyond a float"),
        (Sampling, "top_p", float("nan"), "a number from 0 to 1"),
        (Sampling, "temperature", float("inf"), "a number of at least 0"),
        (Sampling, "temperature", None, "a number of at least 0"),
        (Sampling, "ignore_eos", 1, "true or false"),
        (Sampling, "stop", ["a", 3], "a non-empty text or a list of them"),
        (ScoreOptions, "window", 1, "a whole number of at least 2"),
        (ScoreOptions, "joiner", "-" * 101, "text of at most 100 characters"),
        (LoadOptions, "model", b"owls", "text"),
        (LoadOptions, "quantize", "2bit", "one of 8bit, 4bit"),
    ],
)
def test_a_refusal_names_the_setting_and_what_it_takes(kind, name, value, takes):
    with pytest.raises(InputError, match=f"^{name} must be {takes}, not ") as raised:
        replace(kind(), **{name: value})
    assert raised.value.name == name


def test_variables_are_read_as_typed_text(monkeypatch):
    typed = {"TOP_K": "7", "TOP_P": ".5", "IGNORE_EOS": "Yes", "STOP": r"\n\\n", "SEED": "1"}
    for name, text in typed.items():
        monkeypatch.setenv(f"TOKEN_SURPRISE_{name}", text)
    expected = Sampling(top_k=7, top_p=0.5, ignore_eos=True, stop="\n\\n", seed=2)
    assert Sampling.from_environment({"seed": 2}) == expected
