"""The list of engines, and the choice of the first one that is right for a model."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from inference.backends.local.engines.base import Engine, LoadedModel
from inference.backends.local.engines.batched.batched_engine import BatchedEngine
from inference.backends.local.engines.half_weights import compute_in_float32, multiply_with
from inference.backends.local.engines.lm_head import use_float32_logits
from inference.backends.local.engines.masked import MaskedEngine
from inference.backends.local.engines.padded import PaddedEngine
from inference.backends.local.engines.plain import PlainEngine
from inference.backends.local.engines.self_check import SelfCheck
from inference.backends.local.engines.tuned.tuned_engine import TunedEngine
from inference.backends.local.engines.uncached import UncachedEngine
from inference.backends.local.load_plan import LoadPlan
from inference.errors import InputError
from inference.hub.weight_formats import WeightFormat
from inference.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

# In the order in which they are tried.
ENGINES: list[type[Engine]] = [
    TunedEngine,
    BatchedEngine,
    PaddedEngine,
    PlainEngine,
    UncachedEngine,
    MaskedEngine,
]


def engines_from(name: str) -> list[type[Engine]]:
    """Give the engine that the `engine` setting names, and those that come after it."""
    names = [engine.name for engine in ENGINES]
    if name == "auto":
        return list(ENGINES)
    if name not in names:
        raise InputError(
            f"`engine` must be one of auto, {', '.join(names)}, not {name!r}.", "engine"
        )
    return ENGINES[names.index(name) :]


def engines_for(plan: LoadPlan, module: Any) -> list[type[Engine]]:
    """Give the engines that could run a model. Its `module` need not have weights yet."""
    options = plan.options
    engines = [engine for engine in engines_from(options.engine) if engine.supports(plan, module)]
    if not engines:
        raise InputError(
            f"The {options.engine} engine cannot run {options.model}; leave out `engine`.", "engine"
        )
    return engines


class Selection:
    """Holds the weights for one engine after another, and never two copies of them."""

    def __init__(
        self, plan: LoadPlan, engines: list[type[Engine]], load: Callable[[WeightFormat], Any]
    ) -> None:
        self._plan, self._load = plan, load
        self._held: WeightFormat | None = None
        self.module: Any = None
        self._check: SelfCheck | None = None  # it is made once for each loading of the weights
        self._load_for(engines[0])
        # An adapter has changed the layers by now.
        self.engines = [engine for engine in engines if engine.supports(plan, self.module)]

    def first_that_is_right(
        self, tokenizer: Tokenizer, token_kinds: np.ndarray
    ) -> tuple[Engine, list[str]]:
        """Also give a notice for each engine that stepped aside."""
        plan, notices = self._plan, list[str]()
        for kind in self.engines:
            self._load_for(kind)
            model = LoadedModel(plan, self.module, tokenizer, token_kinds)
            rounds_weights = plan.quantize and kind.takes_weights
            is_exact = plan.precision == "exact" and not rounds_weights
            check = self._check = self._check or SelfCheck(model, is_exact)
            if kind.takes_weights:
                self._held = None
            elif kind.weight_format(plan).dtype == torch.float32:
                compute_in_float32(self.module, is_exact)
            else:
                use_float32_logits(self.module, may_change=plan.source.is_in_memory)
            engine = kind.build(model)
            if not (fault := check.fault_of(engine)):
                if not check.has_right_layers(engine):
                    engine.layer_count = 0
                self._check = None
                return engine, notices
            notices.append(f"The {kind.name} engine stepped aside, because {fault}.")
            logger.warning("%s: %s", plan.options.model, notices[-1])
            del engine, model
        raise self._refusal(check, str(fault))

    def _refusal(self, check: SelfCheck, fault: str) -> InputError:
        """Say why no engine was right: because of the model, or of the arithmetic here."""
        name = self._plan.options.model
        multiply_with(self.module, None)
        if check.looks_ahead(self.module):
            return InputError(
                f"{name} cannot be run token by token, because its tokens see later ones; choose "
                "a model that reads from left to right."
            )
        if self._plan.device.type != "cpu":
            advice = "try `device='cpu'`"
        elif self._plan.precision == "fast":
            advice = "try `precision='exact'`"
        else:
            advice = "try another model or machine"
        return InputError(f"No engine runs {name} rightly here, because {fault}; {advice}.")

    def _load_for(self, engine: type[Engine]) -> None:
        wanted = engine.weight_format(self._plan)
        if self._held != wanted:
            self.module = self._check = None
            self.module, self._held = self._load(wanted), wanted
            if not (engine.takes_weights or self._plan.source.is_in_memory):
                _copy_out_of_files(self.module)


def _copy_out_of_files(module: Any) -> None:
    """transformers maps weights from their files, so saving over those would change the model."""
    for weight in module.parameters():
        if weight.is_cpu and weight.is_floating_point():
            weight.data = weight.data.clone()
