"""Times a fusion's launch against what Inductor would run in its place.

Inductor would call ATen for the product. A pass over as many bytes as the fusion saves stands for its pointwise kernel.
That pass works in place on one buffer, so it is as fast as such a kernel can be.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from ..._arrays.layout import Layout, layout_of, span_of
from ..._gradients.variables import torch_dtype
from ..._launch import Launch
from ..._layers import in_pytorch
from .. import timing
from .fusion import Fusion
from .launching import constants_of, run_product
from .products import Product, tensor_of
from .traffic import Savings


class _Tensors(NamedTuple):
    arguments: list[Any]
    addends: list[Any]  # Of ATen's calls.
    out: Any


def _addend_layout(product: Product) -> Layout | None:
    """Inductor adds a convolution's bias in its own kernel."""
    return None if product.addend is None or product.is_convolution else layout_of(tensor_of(product.addend))


def conditions_of(fusion: Fusion, savings: Savings) -> Hashable:
    """It is equal for fusions whose races are the same."""
    return fusion.line, savings, *map(_addend_layout, fusion.products), tensor_of(fusion.last).device


def _random(layout: Layout, generator: Any) -> Any:
    """The values matter, since a GPU that multiplies zeros draws less power and runs faster."""
    memory = torch.empty(span_of(layout), dtype=torch_dtype(layout.dtype), device=generator.device)
    if memory.is_floating_point():
        return memory.normal_(generator=generator).as_strided(layout.shape, layout.strides)
    return memory.random_(2, generator=generator).as_strided(layout.shape, layout.strides)


def _in_aten(product: Product, operands: Sequence[Any], addend: Any, out: Any) -> Any:
    if addend is not None:
        return product.node.target(addend, *operands, **product.node.kwargs)
    return in_pytorch(
        product.operation, [*operands] if product.operation.kind in ("matmul", "conv") else [*operands, out]
    )


def _pass_over(size: int, device: Any) -> Callable[[], Any]:
    """A kernel that reads and writes so many bytes in all."""
    memory = torch.zeros(max(size // 8, 1), dtype=torch.int32, device=device)
    return lambda: memory.add_(1)


def times_of(fusion: Fusion, savings: Savings, launch: Launch) -> tuple[float, float]:
    """The microseconds that the fusion takes with warptune, and with Inductor."""
    device, constants = tensor_of(fusion.last).device, constants_of(fusion.operation, fusion.operand_dtype)
    generator = torch.Generator(device)  # The program's own random numbers must not change.
    layouts = [argument.layout for argument in fusion.arguments]
    addends = [_addend_layout(product) for product in fusion.products]
    sets = [
        _Tensors(
            [_random(layout, generator) for layout in layouts],
            [layout and _random(layout, generator) for layout in addends],
            _random(fusion.output, generator),
        )
        for _ in range(
            timing.sets_needed(sum(span_of(layout) * layout.bits // 8 for layout in (*layouts, fusion.output)))
        )
    ]
    # A gradient pass reads only the shape and the strides of this.
    like = sets[0].out if fusion.output == fusion.products[0].output else _random(fusion.products[0].output, generator)
    pass_before, pass_after = _pass_over(savings.bytes, device), _pass_over(-savings.bytes, device)

    def with_warptune(tensors: _Tensors) -> None:
        run_product(*tensors.arguments, *constants, out=tensors.out)
        if savings.kernel_after:
            pass_after()

    def with_inductor(tensors: _Tensors) -> list[Any]:
        a, *others = tensors.arguments
        members = zip(fusion.products, others, tensors.addends, strict=False)
        results = [_in_aten(product, (a, b), addend, like) for product, b, addend in members]
        if savings.kernel_before:
            pass_before()
        return results

    times = timing.race({"warptune": with_warptune, "inductor": with_inductor}, sets, launch.time_us)
    return times["warptune"], times["inductor"]
