"""Calls of other projects' autotuned Triton kernels, for triton_libraries.py."""

import ast
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

DEVICE = "cuda"


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=dtype, requires_grad=True)


def backward(output: torch.Tensor) -> None:
    output.backward(torch.randn_like(output))


def definitions_in(path: Path) -> dict[str, Any]:
    """Runs a tutorial's imports and functions, without its own test and benchmark."""
    tree = ast.parse(path.read_text())
    kept = ast.Import | ast.ImportFrom | ast.FunctionDef
    tree.body = [node for node in tree.body if isinstance(node, kept) and getattr(node, "name", "") != "benchmark"]
    names: dict[str, Any] = {"__name__": "tutorial"}
    exec(compile(tree, path, "exec"), names)
    return names


def tutorial_matmul(tutorials: Path) -> None:
    matmul = definitions_in(tutorials / "03-matrix-multiplication.py")["matmul"]
    matmul(random(4096, 4096, dtype=torch.float16), random(4096, 4096, dtype=torch.float16))


def liger_dyt(_: Path) -> None:
    from liger_kernel.ops.dyt import LigerDyTFunction

    backward(LigerDyTFunction.apply(random(4096, 4096), random(1), random(4096), random(4096)))


def liger_moe(_: Path) -> None:
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    tokens, hidden, inner, experts, top = 2048, 1024, 512, 16, 2
    scores, chosen = random(tokens, experts).topk(top)
    gate_up, down = random(experts, 2 * inner, hidden) / hidden**0.5, random(experts, hidden, inner) / inner**0.5
    backward(LigerFusedMoEFunction.apply(random(tokens, hidden), gate_up, down, chosen.int(), scores.softmax(-1)))


def mamba_layers(_: Path) -> None:
    from mamba_ssm.ops.triton.k_activations import swiglu
    from mamba_ssm.ops.triton.layer_norm import rms_norm_fn

    backward(swiglu(rms_norm_fn(random(4096, 4096), random(4096), None, residual=random(4096, 4096))))


def mamba_ssd(_: Path) -> None:
    from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined

    batch, length, heads, width, state = 2, 2048, 24, 64, 128
    x, dt = random(batch, length, heads, width), random(batch, length, heads) - 4
    b, c = random(batch, length, 1, state), random(batch, length, 1, state)
    a, d = -random(heads, dtype=torch.float32).exp(), random(heads, dtype=torch.float32)
    backward(mamba_chunk_scan_combined(x, dt, a, b, c, 256, D=d, dt_softplus=True))


def attention_inputs() -> list[torch.Tensor]:
    """The queries, keys and values, and a decay for each head."""
    shape = 2, 2048, 8
    decay = torch.nn.functional.logsigmoid(random(*shape, dtype=torch.float32)) / 16
    return [random(*shape, 128), random(*shape, 128), random(*shape, 128), decay]


def fla_simple_gla(_: Path) -> None:
    from fla.ops.simple_gla import chunk_simple_gla

    # With a decay, it refuses the backward pass on Hopper under Triton 3.6.
    backward(chunk_simple_gla(*attention_inputs()[:3])[0])


def fla_gated_delta_rule(_: Path) -> None:
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    q, k, v, decay = attention_inputs()
    beta = random(*decay.shape).sigmoid()
    with torch.no_grad():
        chunk_gated_delta_rule(q, k, v, decay, beta, use_qk_l2norm_in_kernel=True)


WORKLOADS: dict[str, tuple[str | None, Callable[[Path], None]]] = {
    "tutorial-matmul": (None, tutorial_matmul),
    "liger-dyt": ("liger_kernel", liger_dyt),
    "liger-moe": ("liger_kernel", liger_moe),
    "mamba-layers": ("mamba_ssm", mamba_layers),
    "mamba-ssd": ("mamba_ssm", mamba_ssd),
    "fla-simple-gla": ("fla", fla_simple_gla),
    "fla-gated-delta-rule": ("fla", fla_gated_delta_rule),
}
"""By name: the package that it needs, or None for a tutorial, and the call."""
