"""Other projects' ways to run a quantized linear layer, or a layer of experts."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from llm_weights import BLOCK, Weight
from torch.nn import functional

Layer = Callable[..., torch.Tensor]

HAS_HUMMING, HAS_DEEP_GEMM = (importlib.util.find_spec(name) is not None for name in ("humming", "deep_gemm"))
_HUMMING_WEIGHTS: dict[str, dict[str, Any]] = {
    "u4": {"dtype": "int4", "group_size": BLOCK},
    "e2m1": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "e4m3": {"dtype": "float8e4m3", "group_size": BLOCK, "group_size_n": BLOCK},
}


@functools.cache
def _compiled(function: Callable[..., Any]) -> Any:
    return torch.compile(function, dynamic=False)


def _humming(weight: Weight, rounds_inputs: bool) -> Any:
    from humming.layer import HummingLayer

    values = weight.values
    layer = HummingLayer(
        shape_n=values.size(-2),
        shape_k=values.size(-1),
        num_experts=len(values) if values.dim() == 3 else None,
        weight_config=_HUMMING_WEIGHTS[weight.codes] | ({"has_zero_point": True} if weight.has_zeros else {}),
        input_config={"dtype": "float8e4m3", "group_size": BLOCK} if rounds_inputs else None,
        pad_n_to_multiple=256,
        pad_k_to_multiple=BLOCK,
        torch_dtype=values.dtype,
    ).cuda()
    layer.load_from_unquantized(values)
    layer.transform()
    return layer


def _in_e4m3(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The scales lie along the rows, in columns that start on 16 bytes."""
    panels = x.float().view(len(x), -1, BLOCK)
    scales = panels.abs().amax(2).clamp_min(1e-4) / 448
    by_column = functional.pad(scales.mT, (0, -len(x) % 4)).contiguous()
    return (panels / scales.unsqueeze(2)).to(torch.float8_e4m3fn).view(x.shape), by_column.mT[: len(x)]


def _deep_gemm(weight: Weight) -> Layer:
    import deep_gemm

    def layer(x: torch.Tensor) -> torch.Tensor:
        y = x.new_empty(len(x), len(weight.values))
        deep_gemm.fp8_gemm_nt(_compiled(_in_e4m3)(x), (weight.tensors["weight"], weight.tensors["weight_scale_inv"]), y)
        return y

    return layer


def _cublaslt(weight: Weight) -> Layer:
    def layer(x: torch.Tensor) -> torch.Tensor:
        codes, scales = _compiled(_in_e4m3)(x)
        stored = weight.tensors
        return torch._scaled_mm(codes, stored["weight"].mT, scales, stored["weight_scale_inv"].mT, out_dtype=x.dtype)

    return layer


def linear_peers(codes: str, rows: int, inputs: int) -> dict[str, Callable[[Weight], Layer]]:
    """What makes each peer's layer. Those for fp8 may round the activations, even where warptune does not."""
    peers: dict[str, Callable[[Weight], Layer]] = {
        "16 bits": lambda weight: functools.partial(functional.linear, weight=weight.values)
    }
    if HAS_HUMMING:
        peers["Humming"] = functools.partial(_humming, rounds_inputs=False)
    if codes == "e4m3" and HAS_HUMMING:
        peers["Humming in e4m3"] = functools.partial(_humming, rounds_inputs=True)
    if codes == "e4m3" and HAS_DEEP_GEMM:
        peers["DeepGEMM"] = _deep_gemm
    if codes == "e4m3" and rows % 4 == 0 and inputs % (4 * BLOCK) == 0:
        peers["cuBLASLt"] = _cublaslt
    return peers


def _sorted_rows(x: torch.Tensor, routes: torch.Tensor, experts: int) -> tuple[torch.Tensor, ...]:
    """The rows by expert, the bounds of their groups, and the row of each route."""
    expert_of_row, route_of_row = routes.flatten().int().sort()
    numbers = torch.arange(experts + 1, device=x.device, dtype=torch.int32)
    row_of_route = torch.empty_like(route_of_row)
    row_of_route[route_of_row] = torch.arange(routes.numel(), device=x.device)
    bounds = torch.searchsorted(expert_of_row, numbers, out_int32=True)
    return x[route_of_row // routes.size(1)], bounds, row_of_route.view_as(routes)


def _gated(both: torch.Tensor) -> torch.Tensor:
    gate, up = both.chunk(2, 1)
    return functional.silu(gate) * up


def _mixed(results: torch.Tensor, row_of_route: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    return (results[row_of_route] * shares.unsqueeze(2)).sum(1).to(results.dtype)


def _mixture(product_of: Callable[[Weight], Layer], gate_up: Weight, down: Weight) -> Layer:
    """Two grouped products, with the work around them under torch.compile."""
    first, second = product_of(gate_up), product_of(down)

    def layer(x: torch.Tensor, routes: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        rows, bounds, row_of_route = _compiled(_sorted_rows)(x, routes, len(down.values))
        results = second(_compiled(_gated)(first(rows, bounds)), bounds)
        return _compiled(_mixed)(results, row_of_route, shares)

    return layer


def mixture_peers(codes: str, rounds_inputs: bool) -> dict[str, Callable[[Weight, Weight], Layer]]:
    def in_pytorch(weight: Weight) -> Layer:
        return lambda rows, bounds: functional.grouped_mm(rows, weight.values.mT, offs=bounds[1:])

    def in_humming(weight: Weight) -> Layer:
        layer, how = _humming(weight, rounds_inputs), {"gemm_type": "grouped_contiguous"}
        return lambda rows, bounds: layer(rows, expert_layout=bounds, compute_config=how)

    products = {"16 bits": in_pytorch} | ({"Humming": in_humming} if codes and HAS_HUMMING else {})
    return {name: functools.partial(_mixture, product) for name, product in products.items()}
