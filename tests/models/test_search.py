"""transformers' `generate` on the loaded weights, for the parameters that our loop lacks."""

from contextlib import suppress

import pytest

from inference.backends.local import loading
from inference.backends.local.transformers_generate import EngineAsModule
from tests.marks import CAN_RUN_TUNED
from token_surprise import InputError
from token_surprise.hosting.endpoint import EndpointHandler
from token_surprise.hosting.endpoint.pipeline import GENERATE_ONLY_PARAMETERS


@pytest.fixture(scope="module")
def handlers(tiny_folder):
    return {
        name: EndpointHandler(tiny_folder(), engine=name, device="cpu")
        for name in ("auto", "plain")
    }


@pytest.fixture
def tuned(handlers):
    if not CAN_RUN_TUNED:
        pytest.skip("this machine cannot run the tuned engine")
    assert handlers["auto"].model.info.engine == "tuned"
    return handlers["auto"]


def ask(handler, text="Owls", **parameters):
    asked = {"do_sample": False, "max_new_tokens": 12, **parameters}
    return handler({"inputs": text, "parameters": asked})


@pytest.mark.parametrize(
    "parameters",
    [
        {"num_beams": 3, "num_return_sequences": 2},
        {"min_new_tokens": 9},
        {"guidance_scale": 1.5},
        {"prompt_lookup_num_tokens": 3},
        {"do_sample": True, "typical_p": 0.8, "seed": 1, "num_return_sequences": 3},
    ],
)
def test_a_search_loads_no_second_model(tuned, handlers, parameters, monkeypatch):
    monkeypatch.setattr(loading, "load_weights", lambda *_: pytest.fail("it loaded a second copy"))
    text = "Owls hunt by the river. " * 40
    assert ask(tuned, text, **parameters) == ask(handlers["plain"], text, **parameters)


@pytest.mark.parametrize("engine", ["auto", "plain"])
def test_an_odd_value_is_the_callers_fault(handlers, engine):
    with pytest.raises(InputError, match="could not generate with these parameters"):
        ask(handlers[engine], typical_p=-1, do_sample=True)
    for name in GENERATE_ONLY_PARAMETERS:
        for value in (-1, 0, 10**6, "a", [[2**63]]):
            with suppress(InputError):
                ask(handlers[engine], max_new_tokens=1, **{name: value})


def test_an_ngram_that_would_fill_the_memory_is_refused(handlers):
    with pytest.raises(InputError, match="at most 256"):
        ask(handlers["plain"], encoder_no_repeat_ngram_size=257)


def test_a_slip_in_a_pass_is_not_blamed_on_the_caller(tuned, monkeypatch):
    monkeypatch.setattr(tuned.model.backend.scheduler.engine, "copy_cache", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ask(tuned, num_beams=2)


def test_nor_is_a_slip_between_passes(tuned, monkeypatch):
    monkeypatch.setattr(EngineAsModule, "device", property(lambda _: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        ask(tuned, num_beams=2)
