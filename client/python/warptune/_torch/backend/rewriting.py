"""Replaces a fusion's nodes with one, and lowers that to a call of `run_product` in Inductor's generated code."""

import ast
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._inductor import ir, lowering
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.select_algorithm import extern_kernels
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from ..._arrays.layout import Layout, layout_of, strides_of
from ..._gradients.variables import torch_dtype
from .calls import call_of
from .editing import erase_if_unused, new_node
from .fusion import Fusion
from .joining import bias_of
from .launching import run_dynamic_product, run_product
from .tensors import ANY_ROWS, tensor_of

aten = torch.ops.aten

# The generated code finds its library calls here, also when it comes from the cache.
extern_kernels.warptune = run_product
extern_kernels.warptune_dynamic = run_dynamic_product

# This op exists only between the pass and the lowering, so it has no kernel. The nodes in `kept` are never run.
torch.library.define("warptune::fused_product", "(Tensor[] tensors, Tensor[] kept, str plan) -> Tensor")
_PRODUCT = torch.ops.warptune.fused_product.default
lowering.needs_realized_inputs.add(_PRODUCT)

Spacing = tuple[list[int], list[int]]
"""A shape and its strides."""


class _Plan(NamedTuple):
    """What the op knows of its fusion. It passes through the graph as text."""

    arguments: list[tuple[list[int], list[int], list[int]]]  # The strides to store each with, and how it is read.
    dtype: str
    output: Spacing  # What the launch writes.
    result: Spacing | None  # The value that the op replaces. If it is None, that is like the first node that is kept.
    axes: tuple[int, ...]  # As in `Fusion`.
    constants: tuple[Any, ...]


def _with_rows(shape: Sequence[int], rows: Any) -> list[Any]:
    return [rows if extent == ANY_ROWS else extent for extent in shape]


def _as_argument(tensor: Any, stored: Sequence[Any], shape: Sequence[int], strides: Sequence[int], rows: Any) -> Any:
    if ANY_ROWS in shape:  # Its leading axes merge into the rows.
        sizes = tensor.get_size()
        stored = [*(stored[0] * stride for stride in ir.FlexibleLayout.contiguous_strides(sizes[:-1])), 1]
    tensor.realize()
    if not ir.is_storage_and_layout(tensor):  # It views a buffer, and needs no copy if strides can say how.
        tensor = ir.TensorBox(ir.ExternKernel.realize_input(tensor))
    storage, layout = ir.as_storage_and_layout(ir.ExternKernel.require_exact_strides(tensor, stored))
    seen = ir.FixedLayout(layout.device, layout.dtype, _with_rows(shape, rows), strides, layout.offset)
    return ir.ReinterpretView(data=storage, layout=seen)


@torch.library.register_fake(_PRODUCT)  # type: ignore[untyped-decorator]
def _traced_result(tensors: Sequence[Any], kept: Sequence[Any], text: str) -> Any:
    plan = _Plan(*ast.literal_eval(text))
    shape, strides = plan.result or (kept[0].shape, kept[0].stride())
    shape = _with_rows(shape, tensors[0].size(0)) if plan.result else shape
    return tensors[0].new_empty_strided(shape, strides, dtype=torch_dtype(plan.dtype))


@lowering.register_lowering(_PRODUCT, type_promotion_kind=None)  # type: ignore[untyped-decorator]
def _lowered(tensors: Sequence[Any], kept: Sequence[Any], text: str) -> Any:
    plan, rows = _Plan(*ast.literal_eval(text)), tensors[0].get_size()[0]
    inputs = [_as_argument(tensor, *view, rows) for tensor, view in zip(tensors, plan.arguments, strict=True)]
    shape, strides = plan.output
    layout = ir.FixedLayout(inputs[0].get_device(), torch_dtype(plan.dtype), _with_rows(shape, rows), strides)
    name = "extern_kernels.warptune_dynamic" if ANY_ROWS in shape else "extern_kernels.warptune"
    output = ir.TensorBox.create(ir.ExternKernelOut(layout, inputs, plan.constants, python_kernel_name=name))
    if plan.result is None:
        return lowering.view(output, kept[0].get_size())
    in_order = lowering.view(output, _with_rows([plan.result[0][axis] for axis in plan.axes], rows))
    return lowering.permute(in_order, [plan.axes.index(axis) for axis in range(len(plan.axes))])


def _spacing_of(layout: Layout) -> Spacing:
    return [*layout.shape], [*strides_of(layout)]


def _plan_of(fusion: Fusion, result: Layout | None) -> str:
    arguments = [([*argument.stored], *_spacing_of(argument.layout)) for argument in fusion.arguments]
    output, constants = _spacing_of(fusion.output), call_of(fusion)[1]
    return repr(
        (*_Plan(arguments, fusion.output.dtype, output, result and _spacing_of(result), fusion.axes, constants),)
    )


def _replacements_of_one(fusion: Fusion) -> dict[Any, Any]:
    graph, last = fusion.last.graph, fusion.last
    # Inductor chooses a graph's memory format by its convolutions, so they stay.
    kept = [product.node for product in fusion.products if product.node.target is aten.convolution.default]
    result: Layout | None = layout_of(tensor_of(last))
    if fusion.is_dynamic and last.meta["val"].dim() > 2:  # Only the old node knows how its rows divide into axes.
        kept, result = [last], None
    with graph.inserting_after(last):
        node = graph.call_function(_PRODUCT, ([each.node for each in fusion.arguments], kept, _plan_of(fusion, result)))
    node.meta.update(last.meta)
    return {last: node}


def _replacements_of_parts(fusion: Fusion) -> dict[Any, Any]:
    graph, widths = fusion.last.graph, [part.output.shape[1] for part in fusion.parts]
    tensors = [argument.node for argument in fusion.arguments]
    with graph.inserting_before(fusion.products[0].node):
        if fusion.tensors:
            like = {"dtype": torch_dtype(fusion.tensors[0].layout.dtype), "device": tensor_of(fusion.last).device}
            biases = [
                bias_of(part) or new_node(graph, aten.full.default, [width], 0, **like)
                for part, width in zip(fusion.parts, widths, strict=True)
            ]
            tensors[-1] = new_node(graph, aten.cat.default, biases)
        whole = new_node(graph, _PRODUCT, tensors, [], _plan_of(fusion, fusion.output))
        ends = itertools.pairwise(itertools.accumulate(widths, initial=0))
        return {
            part.last: new_node(graph, aten.slice.Tensor, whole, 1, start, end)
            for part, (start, end) in zip(fusion.parts, ends, strict=True)
        }


def rewrite(graph: Any, fusions: Sequence[Fusion]) -> None:
    """Gives these fusions to warptune."""
    replacements: dict[Any, Any] = {}
    for fusion in fusions:
        replacements |= (_replacements_of_parts if fusion.parts else _replacements_of_one)(fusion)
    for old, new in replacements.items():
        assert statically_known_true(sym_eq(old.meta["val"].shape, new.meta["val"].shape))
        old.replace_all_uses_with(new, lambda user, new=new: user is not new)
    for fusion in fusions:
        source = fusion.products[0].node.args[0]
        if getattr(source, "target", None) is aten.convolution_backward.default:  # ATen now leaves out this gradient.
            which = fusion.products[0].node.args[1]
            source.update_arg(10, [is_wanted and index != which for index, is_wanted in enumerate(source.args[10])])
    for old in replacements:
        erase_if_unused(old)
    stable_topological_sort(graph)  # A later part's weights may be viewed only after the first part.
