"""The list of engines, and the choice of the first one that is valid for a model."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from transformers import PreTrainedModel

from inference.backends.local.engines.base import Engine, LoadedModel
from inference.backends.local.engines.batched.batched_engine import BatchedEngine
from inference.backends.local.engines.half_weights import compute_in_float32, unwrap_half_weights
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
    """Return the engines to try: the one that the `engine` setting names, and all later ones."""
    names = [engine.name for engine in ENGINES]
    if name == "auto":
        return list(ENGINES)
    if name not in names:
        raise InputError(
            f"`engine` must be one of auto, {', '.join(names)}, not {name!r}.", "engine"
        )
    return ENGINES[names.index(name) :]


def engines_for(plan: LoadPlan, module: PreTrainedModel) -> list[type[Engine]]:
    """Return the engines that could run a model. Its `module` need not have weights yet."""
    options = plan.options
    engines = [engine for engine in engines_from(options.engine) if engine.supports(plan, module)]
    if not engines:
        raise InputError(
            f"The {options.engine} engine cannot run {options.model}; leave out `engine`.", "engine"
        )
    return engines


class Selection:
    """Tries one engine after another on a model, and never holds two copies of its weights."""

    def __init__(
        self,
        plan: LoadPlan,
        engines: list[type[Engine]],
        load: Callable[[WeightFormat], PreTrainedModel],
    ) -> None:
        self._plan = plan
        self._load = load
        # The format of `module`'s weights. None before loading, or after an engine moves them out.
        self._loaded_format: WeightFormat | None = None
        self.module: PreTrainedModel = None
        self._self_check: SelfCheck | None = None  # made once for each loading of the weights
        self._load_weights_for(engines[0])
        # `engines` were chosen before loading, and an adapter may have changed the layers since.
        self.engines = [engine for engine in engines if engine.supports(plan, self.module)]

    def first_valid_engine(
        self, tokenizer: Tokenizer, token_kinds: np.ndarray
    ) -> tuple[Engine, list[str]]:
        """Return the first engine that passes its check, and a notice for each that failed it.

        If every engine fails, raise an `InputError`.
        """
        plan = self._plan
        notices: list[str] = []
        for engine_class in self.engines:
            self._load_weights_for(engine_class)
            model = LoadedModel(plan, self.module, tokenizer, token_kinds)
            # An engine that moves the weights into its own format also does any quantizing. The
            # check compares it with the unquantized module, so its numbers cannot be exact.
            engine_quantizes = plan.quantize and engine_class.moves_weights_out
            is_exact = plan.precision == "exact" and not engine_quantizes
            if self._self_check is None:
                self._self_check = SelfCheck(model, is_exact)
            check = self._self_check
            self._prepare_module_for(engine_class, is_exact)
            engine = engine_class.build(model)

            fault = check.find_fault(engine)
            if fault is None:
                if not check.has_valid_layers(engine):
                    engine.layer_count = 0  # the engine is still used, but offers no logit lens
                self._self_check = None  # frees its expected log-probabilities
                return engine, notices
            notices.append(f"The {engine_class.name} engine stepped aside, because {fault}.")
            logger.warning("%s: %s", plan.options.model, notices[-1])
            del engine, model  # frees their weights before the next engine's are loaded
        raise self._refusal(check, str(fault))

    def _prepare_module_for(self, engine_class: type[Engine], is_exact: bool) -> None:
        """Make the module compute in float32, or at least return float32 logits.

        `is_exact` extends float32 to bitsandbytes' layers. An engine that moves the weights out of
        the module needs no preparation.
        """
        if engine_class.moves_weights_out:
            self._loaded_format = None  # it empties the module, so a later engine must load again
        elif engine_class.weight_format(self._plan).dtype == torch.float32:
            compute_in_float32(self.module, is_exact)
        else:
            # The owner of a model in memory may go on training its weights.
            use_float32_logits(self.module, weights_may_be_trained=self._plan.source.is_in_memory)

    def _refusal(self, check: SelfCheck, fault: str) -> InputError:
        """Return the error for a model on which every engine failed its check."""
        name = self._plan.options.model
        # `looks_ahead` must run transformers alone, without the matmul that an engine installed.
        unwrap_half_weights(self.module)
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

    def _load_weights_for(self, engine_class: type[Engine]) -> None:
        """Load the weights in the format that an engine needs, unless they are in it already."""
        weight_format = engine_class.weight_format(self._plan)
        if self._loaded_format == weight_format:
            return
        self.module = None  # frees the old weights first
        self._self_check = None  # it was made for the old weights
        self.module = self._load(weight_format)
        self._loaded_format = weight_format
        # Weights that stay mapped to their files would change if those files were overwritten.
        weights_stay_in_module = not engine_class.moves_weights_out
        if weights_stay_in_module and not self._plan.source.is_in_memory:
            _copy_memory_mapped_weights(self.module)


def _copy_memory_mapped_weights(module: PreTrainedModel) -> None:
    """Copy the weights out of their memory-mapped files, into the process's own memory."""
    for weight in module.parameters():
        if weight.is_cpu and weight.is_floating_point():
            weight.data = weight.data.clone()
