"""Tells the problems that a PyTorch program's products and convolutions would be to warptune. It changes no result."""

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ._arrays.layout import Layout, layout_of
from ._dispatch import note
from ._errors import InvalidArgumentError
from ._gradients.backward import Backward
from ._gradients.variables import torch_dtype
from ._layers import is_fusable, layer_operation, math_of, runs_of
from ._operation import Operation
from ._plans import Plan, plan_of


class Product(NamedTuple):
    """A call of one of PyTorch's functions that is one of warptune's operations."""

    kind: str
    operands: Sequence[Any]
    bias: Any = None
    settings: Any = None


def _linear(input: Any, weight: Any, bias: Any = None) -> Product:
    return Product("linear", (input, weight), bias)


def _conv(
    input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Product:
    return Product("conv", (input, weight), bias, (stride, padding, dilation, groups))


def _matmul(input: Any, other: Any = None, *, mat2: Any = None, vec: Any = None, out: Any = None) -> Product:
    return Product("matmul", (input, next(b for b in (other, mat2, vec) if b is not None)))


def _addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1, out: Any = None) -> Product:
    return Product("matmul", (mat1, mat2), input if input.shape == mat2.shape[-1:] and alpha == beta == 1 else None)


def _grouped_mm(input: Any, mat2: Any, offs: Any, bias: Any = None, out_dtype: Any = None) -> Product:
    if mat2.dim() == 2:
        return Product("grouped_sum", (input, mat2, offs))
    return Product("grouped_linear", (input, mat2.mT, offs), settings="")


def _einsum(spec: Any, *operands: Any) -> Product:
    operands = tuple(operands[0]) if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    if not isinstance(spec, str) or len(operands) != 2:
        raise TypeError
    inputs, arrow, output = spec.partition("->")
    if arrow and "." in inputs and "." not in output:  # PyTorch sums over those axes, and NumPy refuses.
        raise TypeError
    return Product("einsum", operands, settings=spec)


_PRODUCTS: dict[str, Callable[..., Product]] = {"linear": _linear, "einsum": _einsum, "_grouped_mm": _grouped_mm}
_PRODUCTS |= dict.fromkeys(("conv1d", "conv2d", "conv3d"), _conv)
_PRODUCTS |= dict.fromkeys(("matmul", "__matmul__", "linalg_matmul", "mm", "bmm", "mv"), _matmul)
_PRODUCTS |= dict.fromkeys(("addmm", "addmm_", "baddbmm", "baddbmm_"), _addmm)
# These call other products, which only a dispatch mode sees.
_COMPOSITES = "multi_head_attention_forward", "tensordot", "linalg_multi_dot", "inner", "einsum", "__rmatmul__"
_NOT_EXPRESSIBLE: tuple[str, ...] = "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "_scaled_mm", "_int_mm"
_NOT_EXPRESSIBLE += ("_scaled_grouped_mm",)

_epilogue: ContextVar[str | None] = ContextVar("epilogue", default=None)
"""The activation that `accelerate` would fuse into the layer that this thread is running."""


@functools.cache
def _remark(text: str) -> None:
    print(f"warptune capture: left out {text}", file=sys.stderr)


def _described(tensors: Sequence[Any]) -> tuple[tuple[Layout, int], ...]:
    """Each tensor's layout, and how many bytes past a 16-byte boundary it starts."""
    return tuple(
        (layout_of(t), (t.storage_offset() * t.element_size() if t.is_meta else t.data_ptr()) % 16) for t in tensors
    )


def _meta_tensor(layout: Layout, offset: int = 0) -> Any:
    memory = torch.empty(1 << 56, dtype=torch_dtype(layout.dtype), device="meta")
    return memory.as_strided(layout.shape, layout.strides, 8 * offset // layout.bits)


@functools.lru_cache(maxsize=1 << 14)
def _plan(operation: Operation, arrays: tuple[tuple[Layout, int], ...]) -> Plan:
    return plan_of(operation, [layout for layout, _ in arrays], None, [offset for _, offset in arrays])


@functools.lru_cache(maxsize=1 << 14)
def _backward_lines(operation: Operation, arrays: tuple[tuple[Layout, int], ...], needs: tuple[bool, ...]) -> list[str]:
    lines: list[str] = []

    def call(operation: Operation, tensors: Sequence[Any], scalars: Sequence[float]) -> Any:
        plan = _plan(operation, _described(tensors))
        lines.append(plan.line)
        return _meta_tensor(plan.output)

    backward = Backward(operation, [layout for layout, _ in arrays], (), needs)
    backward.run(
        call, [_meta_tensor(*arrays[position]) for position in backward.saved], (), _meta_tensor(backward.output)
    )
    return lines


def _run_and_note(product: Product, run: Callable[[], Any]) -> Any:
    result = run()
    kind, has_bias = product.kind, product.bias is not None
    tensors = [*product.operands, product.bias] if has_bias else [*product.operands]
    is_dense = all(type(t) in (torch.Tensor, nn.Parameter) and t.layout == torch.strided for t in tensors)
    if not is_dense or any(t.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(t) for t in tensors):
        _remark(f"a {kind} of sparse, nested, wrapped or transformed tensors")
        return result
    if result.is_meta or result.numel() == 0:
        return result
    dtype = result.dtype
    needs = tuple(result.requires_grad and tensor.requires_grad for tensor in tensors[:2]) + (False,) * len(tensors[2:])
    # Under autocast, the product is of converted copies.
    tensors = [
        t if t.dtype == dtype or not t.is_floating_point() else torch.empty_like(t, dtype=dtype, device="meta")
        for t in tensors
    ]
    arrays = _described(tensors)
    try:
        operation = layer_operation(kind, product.settings, math_of(kind, dtype), has_bias, _epilogue.get(), "always")
        line = _plan(operation, arrays).line
    except InvalidArgumentError as error:
        _remark(f"a {kind}: {error}")
        return result
    note(line)

    def note_backward(_: Any) -> None:
        for line in _backward_lines(operation._replace(math=math_of(kind, dtype)), arrays, needs):
            note(line)

    # Writing to a view takes its own node out of the graph.
    if any(needs) and (node := (result._base if result._is_view() else result).grad_fn):
        node.register_prehook(note_backward)
    return result


def _product_of(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Product | None:
    try:
        product = _PRODUCTS[name](*args, **kwargs) if name in _PRODUCTS else None
    except (TypeError, AttributeError, StopIteration):
        return None
    return product if product and all(isinstance(tensor, torch.Tensor) for tensor in product.operands) else None


class _InnerRecorder(TorchDispatchMode):
    """Sees the products inside one composite function, and not their backward passes."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run = functools.partial(func, *args, **kwargs or {})
        product = _product_of(func.overloadpacket.__name__, args, kwargs or {})
        return _run_and_note(product, run) if product else run()


class _Recorder(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run, name = functools.partial(func, *args, **kwargs or {}), getattr(func, "__name__", "")
        if isinstance(func, torch._ops.OpOverloadPacket) and func._qualified_op_name.startswith("warptune::"):
            return run()
        if product := _product_of(name, args, kwargs or {}):
            return _run_and_note(product, run)
        if name in _NOT_EXPRESSIBLE:
            _remark(f"{name}, which is not one of warptune's operations")
        if name not in _COMPOSITES:
            return run()
        with _InnerRecorder():
            return run()


def _forward_of_sequence(sequence: Any, input: Any) -> Any:
    """Tells the recorder which activations `accelerate` would fuse."""
    if type(sequence) not in [nn.Sequential]:  # An accelerated one's class is equal to it.
        runs: Any = [([member], None) for member in sequence]
    else:
        runs = runs_of(sequence)
    for members, epilogue in runs:
        _epilogue.set(epilogue if epilogue and is_fusable(members[0], input) else None)
        try:
            for member in members:
                input = member(input)
        finally:
            _epilogue.set(None)
    return input


def record() -> None:
    """From now on each call's problem is noted, in this thread and in those that are started later."""
    start = threading.Thread.start

    def start_recorded(thread: Any) -> None:
        run = thread.run

        def run_recorded() -> None:
            with _Recorder():
                run()

        thread.run = run_recorded
        start(thread)

    threading.Thread.start = start_recorded  # type: ignore[method-assign, assignment]
    nn.Sequential.forward = _forward_of_sequence
    _Recorder().__enter__()
