"""Finds the matrix products and convolutions of an ATen graph, and states each as one of warptune's operations."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..._arrays.layout import Layout, Shape, dense_strides, layout_of
from ..._layers import math_of
from ..._operation import Operation, form_of, new_operation, parse_operation
from ..._operations.conv import is_channels_last
from .. import custom_ops  # noqa: F401
from .tensors import UnsupportedError, aligned_tensor_of, rows_of, tensor_of

aten = torch.ops.aten

_MATMULS = aten.mm.default, aten.bmm.default, aten.addmm.default, aten.baddbmm.default
_OTHER_PRODUCTS = aten._scaled_mm.default, aten._int_mm.default
_PACKED = torch.ops.warptune.packed_linear.default
FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


class Argument(NamedTuple):
    """A tensor that a launch reads."""

    node: Any
    stored: Shape  # The strides that Inductor must give the node's tensor.
    layout: Layout  # How the launch sees that memory.


class Product(NamedTuple):
    """A node whose value is `alpha * product + beta * addend`."""

    node: Any
    operation: Operation
    operands: tuple[Argument, ...]
    output: Layout
    addend: Any = None  # A node. A convolution's is its bias, and a matrix product's broadcasts against the output.
    alpha: float = 1
    beta: float = 1

    @property
    def is_convolution(self) -> bool:
        return self.operation.kind.startswith("conv")

    @property
    def is_packed(self) -> bool:
        return self.operation.kind == "packed_linear"

    def coordinates(self) -> str:
        """The letter by which an epilogue indexes each axis of the output, in PyTorch's order of the axes."""
        form = form_of(self.operation, [*(operand.layout for operand in self.operands), self.output])
        return "".join(letter for _, letter in sorted(zip(form.output.groups, form.coordinates, strict=True)))


def nodes_of_products(graph: Any) -> Iterator[Any]:
    """The nodes whose values are products. A convolution's backward pass has one for each gradient."""
    for node in graph.nodes:
        if node.target is operator.getitem:
            if node.args[0].target is aten.convolution_backward.default and node.args[1] < 2 and node.users:
                yield node
        elif node.target in (*_MATMULS, *_OTHER_PRODUCTS, aten.convolution.default, _PACKED):
            yield node


def product_of(node: Any, prefers_channels_last: bool) -> Product:
    """Raises UnsupportedError unless warptune computes what the node does.

    Args:
        node: One of `nodes_of_products`.
        prefers_channels_last: Inductor runs this graph's 2-D convolutions channels-last, whatever was traced.
    """
    if node.target in _OTHER_PRODUCTS:
        raise UnsupportedError(f"the backend does not take {node.target.overloadpacket.__name__}")
    if node.meta["val"].dtype not in FLOATS:
        raise UnsupportedError("its type is not a float of 16 bits or more")
    if node.target in _MATMULS:
        return _matmul(node)
    if node.target is _PACKED:
        return _packed(node)
    if node.target is aten.convolution.default:
        x, w, bias, stride, padding, dilation, is_transposed, _, groups = node.args
        kind, settings = "conv_dgrad" if is_transposed else "conv", (stride, padding, dilation, groups)
        return _convolution(node, kind, settings, (x, w), (x, w), prefers_channels_last)._replace(addend=bias)
    grad, x, w, _, stride, padding, dilation, is_transposed, _, groups, _ = node.args[0].args
    if node.args[1] == 0:
        kind, operands = "conv" if is_transposed else "conv_dgrad", (grad, w)
    else:
        kind, operands = "conv_wgrad", (grad, x) if is_transposed else (x, grad)
    return _convolution(node, kind, (stride, padding, dilation, groups), operands, (x, w), False)


def _dense(tensor: Any, order: Sequence[int] | None = None) -> Layout:
    return layout_of(tensor)._replace(strides=dense_strides(tensor.shape, order))


def _as_they_lie(nodes: Sequence[Any]) -> tuple[Argument, ...]:
    layouts = [layout_of(aligned_tensor_of(node)) for node in nodes]
    return tuple(Argument(node, tuple(seen.strides or ()), seen) for node, seen in zip(nodes, layouts, strict=True))


def _packed(node: Any) -> Product:
    operation, (x, *others) = parse_operation(node.args[0]), node.args[1]
    if operation.expression is not None or x.meta["val"].dim() != 2 or operation.dtype is not None:
        raise UnsupportedError("it is a call of warptune.linear, which runs as it was written")
    if "activations=" in operation.settings and rows_of(x) is not None:
        raise UnsupportedError("rounded activations have no ladder, so it runs as a call of warptune.linear")
    addend = others.pop() if operation.bias else None
    bare = Operation(operation.kind, operation.settings)
    return Product(node, bare, _as_they_lie([x, *others]), _dense(tensor_of(node)), addend)


def _matmul(node: Any) -> Product:
    *addend, a, b = node.args
    alpha, beta = node.kwargs.get("alpha", 1), node.kwargs.get("beta", 1)
    if not all(isinstance(factor, int | float) for factor in (alpha, beta)) or alpha == 0:
        raise UnsupportedError("its factor is 0 or dynamic")
    if rows_of(b) is not None or (rows_of(a) is not None and a.meta["val"].dim() > 2):
        raise UnsupportedError("other sizes than its rows are dynamic")
    operands, result = _as_they_lie([a, b]), tensor_of(node)
    operation = Operation("matmul", math=math_of("matmul", result.dtype))
    return Product(node, operation, operands, _dense(result), addend[0] if addend and beta else None, alpha, beta)


def _convolution(
    node: Any, kind: str, settings: Any, operands: Sequence[Any], x_and_w: Sequence[Any], prefers_channels_last: bool
) -> Product:
    """Like PyTorch's, it has all its tensors in one memory format."""
    if any(rows_of(each) is not None for each in (node, *operands)):
        raise UnsupportedError("it is a convolution with a dynamic batch or size")
    if not all(isinstance(value, int) for values in (*settings[:3], settings[3:]) for value in values):
        raise UnsupportedError("its stride, padding or groups are dynamic")
    result = tensor_of(node)
    order = None
    if (prefers_channels_last and result.dim() == 4) or any(is_channels_last(layout_of(tensor_of(n))) for n in x_and_w):
        order = (0, *range(2, result.dim()), 1)
    layouts = [_dense(aligned_tensor_of(operand), order) for operand in operands]
    arguments = tuple(Argument(n, tuple(seen.strides or ()), seen) for n, seen in zip(operands, layouts, strict=True))
    operation = new_operation(kind, settings, math=math_of(kind, result.dtype))
    return Product(node, operation, arguments, _dense(result, order))
