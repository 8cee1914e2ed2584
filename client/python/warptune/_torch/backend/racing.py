"""Times a fusion's launch against what Inductor would run in its place.

Inductor would call ATen for the product. A pass over as many bytes as the fusion saves stands for its pointwise kernel.
That pass works in place on one buffer, so it is as fast as such a kernel can be.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from ..._arrays.layout import Layout, layout_of, span_of
from ..._gradients.variables import torch_dtype
from ..._layers import in_pytorch
from .. import timing
from .calls import call_of
from .fusion import Fusion
from .products import Product
from .tensors import tensor_of, with_rows
from .traffic import Savings


class _Tensors(NamedTuple):
    arguments: list[Any]
    out: Any
    of_rivals: list[tuple[Any, Any]]  # The right operand and the addend of each of ATen's calls.


def _addend_layout(product: Product) -> Layout | None:
    """Inductor adds a convolution's bias in its own kernel."""
    if product.addend is None or product.is_convolution:
        return None
    return with_rows(layout_of(tensor_of(product.addend)), product.output.shape[0])


def conditions_of(fusion: Fusion, savings: Savings) -> Hashable:
    """It is equal for fusions whose races are the same."""
    rivals = [(_addend_layout(rival), rival.output) for rival in fusion.rivals]
    return call_of(fusion)[1], savings, *rivals, tensor_of(fusion.last).device


def random_tensor(layout: Layout, generator: Any) -> Any:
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


def pass_over(size: int, device: Any) -> Callable[[], Any]:
    """A kernel that reads and writes so many bytes in all."""
    memory = torch.zeros(max(size // 8, 1), dtype=torch.int32, device=device)
    return lambda: memory.add_(1)


def _new_tensors(fusion: Fusion, generator: Any) -> _Tensors:
    arguments = [random_tensor(argument.layout, generator) for argument in fusion.arguments]
    of_rivals = []
    for rival, own, tensor in zip(fusion.rivals, fusion.arguments[1:], arguments[1:], strict=False):
        right, addend = rival.operands[1].layout, _addend_layout(rival)
        of_rivals.append(
            (
                tensor if right == own.layout else random_tensor(right, generator),
                addend and random_tensor(addend, generator),
            )
        )
    return _Tensors(arguments, random_tensor(fusion.output, generator), of_rivals)


def times_of(fusion: Fusion, savings: Savings, call: tuple[Any, Any], guess_us: float | None) -> tuple[float, float]:
    """The microseconds that the fusion takes with warptune, and with Inductor.

    Args:
        fusion: Its rows are fixed.
        savings: What it saves with those.
        call: As `call_of` gives it.
        guess_us: About how long it takes.
    """
    device, (run, constants), first = tensor_of(fusion.last).device, call, fusion.rivals[0]
    generator = torch.Generator(device)  # The program's own random numbers must not change.
    layouts = *(argument.layout for argument in fusion.arguments), fusion.output
    count = timing.sets_needed(sum(span_of(layout) * layout.bits // 8 for layout in layouts))
    sets = [_new_tensors(fusion, generator) for _ in range(count)]
    # A convolution's gradient pass reads only the shape and the strides of this.
    like = (
        random_tensor(first.output, generator)
        if first.is_convolution and first.output != fusion.output
        else sets[0].out
    )
    pass_before, pass_after = pass_over(savings.bytes, device), pass_over(-savings.bytes, device)

    def with_warptune(tensors: _Tensors) -> None:
        run(*tensors.arguments, *constants, out=tensors.out)
        if savings.kernel_after:
            pass_after()

    def with_inductor(tensors: _Tensors) -> list[Any]:
        members = zip(fusion.rivals, tensors.of_rivals, strict=True)
        results = [_in_aten(rival, (tensors.arguments[0], b), addend, like) for rival, (b, addend) in members]
        if savings.kernel_before:
            pass_before()
        return results

    if first.is_packed:  # PyTorch has no rival.
        own = timing.race({"warptune": with_warptune}, sets, guess_us)["warptune"]
        return own, own
    times = timing.race({"warptune": with_warptune, "inductor": with_inductor}, sets, guess_us)
    return times["warptune"], times["inductor"]
