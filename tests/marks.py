"""Which tests a machine can run. torch is asked, so that a broken engine of ours skips nothing."""

import platform

import pytest
import torch

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
CAN_RUN_TUNED = IS_ARM or torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")

needs_tuned = pytest.mark.skipif(not CAN_RUN_TUNED, reason="the tuned engine needs AVX2 or NEON")
