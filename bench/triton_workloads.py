"""Calls of other projects' autotuned Triton kernels, for triton_libraries.py."""

import ast
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

DEVICE = "cuda"


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=dtype, requires_grad=True)


def backward(output: torch.Tensor) -> None:
    output.backward(torch.randn_like(output))


def halves(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=torch.float16)


def function_in(path: Path, name: str) -> Any:
    """Runs a tutorial as far as the function's definition, which is before its own test and benchmark."""
    names: dict[str, Any] = {"__name__": "tutorial"}
    for statement in ast.parse(path.read_text()).body:
        exec(compile(ast.Module([statement], []), path, "exec", dont_inherit=True), names)
        if name in names:
            return names[name]
    raise SystemExit(f"{path} does not define {name}; use the tutorials of Triton 3.6")


def check_product(product: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> None:
    torch.testing.assert_close(product.float(), a.float() @ b.float(), rtol=0.01, atol=0.05)


def tutorial_matmul(tutorials: Path) -> None:
    a, b = halves(4096, 4096), halves(4096, 4096)
    check_product(function_in(tutorials / "03-matrix-multiplication.py", "matmul")(a, b), a, b)


def tutorial_attention(tutorials: Path, *, is_causal: bool, warp_specialize: bool) -> None:
    """Only the forward pass is autotuned."""
    q, k, v = (halves(2, 8, 1024, 128) for _ in range(3))
    output = function_in(tutorials / "06-fused-attention.py", "attention")(q, k, v, is_causal, 0.1, warp_specialize)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal, scale=0.1)
    torch.testing.assert_close(output, expected, rtol=0.01, atol=0.01)


def tutorial_grouped(tutorials: Path, *, uses_tma: bool) -> None:
    multiply = function_in(tutorials / "08-grouped-gemm.py", "group_gemm_tma_fn" if uses_tma else "group_gemm_fn")
    lefts, rights = ([halves(size, size) for size in (1024, 512, 256, 128)] for _ in range(2))
    for product, a, b in zip(multiply(lefts, rights), lefts, rights, strict=True):
        check_product(product, a, b.T if uses_tma else b)


def tutorial_persistent(name: str, tutorials: Path, **options: bool) -> None:
    """The functions that use descriptors have an option, and take the second operand transposed."""
    multiply = function_in(tutorials / "09-persistent-matmul.py", name)
    a, b = halves(4096, 512), halves(4096, 512)
    check_product(multiply(a, b if options else b.T, **options), a, b.T)


def tutorial_gluon(tutorials: Path) -> None:
    source, copy = halves(1 << 20), halves(1 << 20)
    function_in(tutorials / "gluon/01-intro.py", "memcpy_autotune")(source, copy)
    torch.testing.assert_close(copy, source, rtol=0, atol=0)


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
    "tutorial-attention": (None, partial(tutorial_attention, is_causal=True, warp_specialize=False)),
    "tutorial-attention-ws": (None, partial(tutorial_attention, is_causal=False, warp_specialize=True)),
    "tutorial-grouped": (None, partial(tutorial_grouped, uses_tma=False)),
    "tutorial-grouped-tma": (None, partial(tutorial_grouped, uses_tma=True)),
    "tutorial-naive": (None, partial(tutorial_persistent, "matmul")),
    "tutorial-persistent": (None, partial(tutorial_persistent, "matmul_persistent")),
    "tutorial-tma": (None, partial(tutorial_persistent, "matmul_tma", warp_specialize=False)),
    "tutorial-tma-persistent": (None, partial(tutorial_persistent, "matmul_tma_persistent", warp_specialize=False)),
    "tutorial-descriptor": (None, partial(tutorial_persistent, "matmul_descriptor_persistent", warp_specialize=False)),
    "tutorial-descriptor-ws": (
        None,
        partial(tutorial_persistent, "matmul_descriptor_persistent", warp_specialize=True),
    ),
    "tutorial-gluon": (None, tutorial_gluon),
    "liger-dyt": ("liger_kernel", liger_dyt),
    "liger-moe": ("liger_kernel", liger_moe),
    "mamba-layers": ("mamba_ssm", mamba_layers),
    "mamba-ssd": ("mamba_ssm", mamba_ssd),
    "fla-simple-gla": ("fla", fla_simple_gla),
    "fla-gated-delta-rule": ("fla", fla_gated_delta_rule),
}
"""By name: the package that it needs, or None for a tutorial, and the call."""
