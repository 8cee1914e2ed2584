"""Replaces a fusion's nodes with one, and lowers that to a call of `run_product` in Inductor's generated code."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import ir, lowering
from torch._inductor.select_algorithm import extern_kernels

from ..._arrays.layout import strides_of
from ..._gradients.variables import torch_dtype
from .fusion import Fusion
from .launching import constants_of, run_product
from .products import tensor_of

aten = torch.ops.aten

# The generated code finds its library calls here, also when it comes from the cache.
extern_kernels.warptune = run_product


def _as_argument(tensor: Any, stored: Sequence[int], shape: Sequence[int], strides: Sequence[int]) -> Any:
    tensor.realize()
    if not ir.is_storage_and_layout(tensor):  # It views a buffer, and needs no copy if strides can say how.
        tensor = ir.TensorBox(ir.ExternKernel.realize_input(tensor))
    storage, layout = ir.as_storage_and_layout(ir.ExternKernel.require_exact_strides(tensor, stored))
    return ir.ReinterpretView(
        data=storage, layout=ir.FixedLayout(layout.device, layout.dtype, shape, strides, layout.offset)
    )


def warptune_product(
    tensors: Sequence[Any], views: Sequence[Any], output: Any, result: Any, constants: Sequence[str], _: Any
) -> Any:
    """The lowering of a fusion's node. See `_new_node` for its arguments."""
    inputs = [_as_argument(tensor, *view) for tensor, view in zip(tensors, views, strict=True)]
    (dtype, shape, strides), (result_shape, axes) = output, result
    layout = ir.FixedLayout(inputs[0].get_device(), dtype, shape, strides)
    call = ir.ExternKernelOut(layout, inputs, constants, python_kernel_name="extern_kernels.warptune")
    in_order = lowering.view(ir.TensorBox.create(call), [result_shape[axis] for axis in axes])
    return lowering.permute(in_order, [axes.index(axis) for axis in range(len(axes))])


warptune_product._inductor_lowering_function = True  # type: ignore[attr-defined]
lowering.needs_realized_inputs.add(warptune_product)


def _new_node(fusion: Fusion) -> Any:
    graph, last, output = fusion.last.graph, fusion.last, fusion.output
    # Inductor chooses a graph's memory format by its convolutions. This one stays for that, and is never run.
    convolutions = [product.node for product in fusion.products if product.node.target is aten.convolution.default]
    arguments = (
        [argument.node for argument in fusion.arguments],
        [(each.stored, [*each.layout.shape], [*strides_of(each.layout)]) for each in fusion.arguments],
        (torch_dtype(output.dtype), [*output.shape], [*strides_of(output)]),
        ([*tensor_of(last).shape], fusion.axes),
        constants_of(fusion.operation, fusion.operand_dtype),
        convolutions,
    )
    with graph.inserting_after(last):
        node = graph.call_function(warptune_product, arguments)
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
