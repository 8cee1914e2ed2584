"""Replaces a fusion's nodes with one, and lowers that to a call of `run_product` in Inductor's generated code."""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._inductor import ir, lowering
from torch._inductor.select_algorithm import extern_kernels

from ..._arrays.layout import Layout, layout_of, strides_of
from ..._gradients.variables import torch_dtype
from .fusion import Fusion
from .launching import constants_of, run_product
from .products import tensor_of

aten = torch.ops.aten

# The generated code finds its library calls here, also when it comes from the cache.
extern_kernels.warptune = run_product

# This op exists only between the pass and the lowering, so it has no kernel.
torch.library.define("warptune::fused_product", "(Tensor[] tensors, Tensor[] convolutions, str plan) -> Tensor")
_PRODUCT = torch.ops.warptune.fused_product.default
lowering.needs_realized_inputs.add(_PRODUCT)

Spacing = tuple[list[int], list[int]]
"""A shape and its strides."""


class _Plan(NamedTuple):
    """What the op knows of its fusion. It passes through the graph as text."""

    arguments: list[tuple[list[int], list[int], list[int]]]  # The strides to store each with, and how it is read.
    dtype: str
    output: Spacing  # What the launch writes.
    result: Spacing  # The value that the op replaces.
    axes: tuple[int, ...]  # As in `Fusion`.
    constants: tuple[str, str, str]


def _as_argument(tensor: Any, stored: Sequence[int], shape: Sequence[int], strides: Sequence[int]) -> Any:
    tensor.realize()
    if not ir.is_storage_and_layout(tensor):  # It views a buffer, and needs no copy if strides can say how.
        tensor = ir.TensorBox(ir.ExternKernel.realize_input(tensor))
    storage, layout = ir.as_storage_and_layout(ir.ExternKernel.require_exact_strides(tensor, stored))
    return ir.ReinterpretView(
        data=storage, layout=ir.FixedLayout(layout.device, layout.dtype, shape, strides, layout.offset)
    )


@torch.library.register_fake(_PRODUCT)  # type: ignore[untyped-decorator]
def _traced_result(tensors: Sequence[Any], convolutions: Sequence[Any], text: str) -> Any:
    plan = _Plan(*ast.literal_eval(text))
    return tensors[0].new_empty_strided(*plan.result, dtype=torch_dtype(plan.dtype))


@lowering.register_lowering(_PRODUCT, type_promotion_kind=None)  # type: ignore[untyped-decorator]
def _lowered(tensors: Sequence[Any], convolutions: Sequence[Any], text: str) -> Any:
    plan = _Plan(*ast.literal_eval(text))
    inputs = [_as_argument(tensor, *view) for tensor, view in zip(tensors, plan.arguments, strict=True)]
    layout = ir.FixedLayout(inputs[0].get_device(), torch_dtype(plan.dtype), *plan.output)
    call = ir.ExternKernelOut(layout, inputs, plan.constants, python_kernel_name="extern_kernels.warptune")
    in_order = lowering.view(ir.TensorBox.create(call), [plan.result[0][axis] for axis in plan.axes])
    return lowering.permute(in_order, [plan.axes.index(axis) for axis in range(len(plan.axes))])


def _new_node(fusion: Fusion) -> Any:
    def spacing_of(layout: Layout) -> Spacing:
        return [*layout.shape], [*strides_of(layout)]

    graph, last = fusion.last.graph, fusion.last
    plan = _Plan(
        [([*argument.stored], *spacing_of(argument.layout)) for argument in fusion.arguments],
        fusion.output.dtype,
        spacing_of(fusion.output),
        spacing_of(layout_of(tensor_of(last))),
        fusion.axes,
        constants_of(fusion.operation, fusion.operand_dtype),
    )
    # Inductor chooses a graph's memory format by its convolutions. This one stays for that, and is never run.
    convolutions = [product.node for product in fusion.products if product.node.target is aten.convolution.default]
    with graph.inserting_after(last):
        node = graph.call_function(_PRODUCT, ([each.node for each in fusion.arguments], convolutions, repr((*plan,))))
    node.meta.update(last.meta)
    return node


def _erase_if_unused(node: Any) -> None:
    if node.op == "call_function" and not node.users and not node._erased and not node.is_impure():
        inputs = node.all_input_nodes
        node.graph.erase_node(node)
        for each in inputs:
            _erase_if_unused(each)


def rewrite(fusions: Sequence[Fusion]) -> None:
    """Gives these fusions to warptune."""
    replacements = [(fusion, _new_node(fusion)) for fusion in fusions]
    for fusion, node in replacements:
        fusion.last.replace_all_uses_with(node, lambda user, node=node: user is not node)
        source = fusion.products[0].node.args[0]
        if source.target is aten.convolution_backward.default:  # ATen now leaves out this gradient.
            which = fusion.products[0].node.args[1]
            source.update_arg(10, [is_wanted and index != which for index, is_wanted in enumerate(source.args[10])])
    for fusion in fusions:
        _erase_if_unused(fusion.last)
