"""Run with Triton but no GPU: `interpret` checks the kernel's numbers, and `compile` builds it."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from inference.backends.local.engines.batched import decode_kernel
from inference.backends.local.engines.batched.gathered_attention import AttentionParams
from inference.backends.local.kernels import triton_attention

if sys.argv[1] == "interpret":
    sinks = torch.tensor([0.0, 3.0, -2.0, 9.0])
    rules = [
        AttentionParams(0.3, 0, 0.0, None),
        AttentionParams(1.0, 7, 0.0, None),
        AttentionParams(1.0, 100, 2.0, sinks),
    ]
    print(
        *(
            decode_kernel.is_valid(triton_attention.attend, torch.device("cpu"), rule)
            for rule in rules
        )
    )
else:
    shape = {"PAGE": 64, "HEADS": 32, "KEY_HEADS": 8, "KEY": 128, "VALUE": 128, "BLOCK": 128}
    for capability, kind, constants in [
        (80, "*bf16", {"WINDOW": 4096, "CAP": 50.0}),
        (90, "*fp32", {"WINDOW": 0, "CAP": 0.0, "sinks": None}),
    ]:
        types = [kind, kind, "*i64", "*i64", kind, kind, "fp32", "i32"]
        signature = dict(zip(triton_attention.attend_one_head.arg_names, types, strict=False))
        signature |= dict.fromkeys(shape | constants, "constexpr")
        source = triton.compiler.ASTSource(
            triton_attention.attend_one_head, signature, shape | constants
        )
        print(len(triton.compile(source, GPUTarget("cuda", capability, 32)).asm["cubin"]) > 0)
