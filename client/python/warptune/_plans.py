"""From an operation and its arrays' layouts to a problem's line. Running and capturing both come through here."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ._arrays.layout import Layout, Shape, dense_strides, strides_of
from ._dtypes import INTEGER_TYPES, dtype_name, format_of
from ._errors import InvalidArgumentError
from ._expressions import Leaf, Node, leaves_of, parse, variable
from ._integers import overflow_check, with_exact_integers
from ._operation import Form, Operation, View, form_of, joined, unmerged


class Plan(NamedTuple):
    """A call's problem, and where its arrays go. Positions count the operation's arrays, then the output."""

    line: str
    tensors: dict[str, tuple[int, Layout]]  # For each of the problem's tensors, its position and its layout there.
    output: Layout
    copies: dict[int, Shape]  # Arrays that no strides describe, and the shapes of the copies that stand for them.
    check_scalars: Callable[[tuple[float, ...]], object] | None  # Raises for values that would overflow an integer.


def _replacing_acc(formula: str, node: Node) -> str:
    return str(parse(formula).with_leaves(lambda leaf: node if leaf == Leaf("acc") else Node("leaf", value=leaf)))


def _with_bias(operation: Operation, form: Form) -> str:
    """The expression, with the bias added to each `acc`."""
    text = " ".join(("acc" if operation.expression is None else operation.expression).split())
    if not operation.bias:
        return text
    return _replacing_acc(text, Node("+", variable("acc"), Node("leaf", value=Leaf("bias", (form.coordinates[-1],)))))


def formula_of(operation: Operation, form: Form, dtypes: Sequence[str], result: str) -> str:
    """The expression as the problem has it. `dtypes` are the types of the arrays, and `result` is the output's."""
    text = _with_bias(operation, form)
    if not operation.integers:
        return text
    typed = zip(operation.tensors, dtypes[len(dtypes) - len(operation.tensors) :], strict=True)
    others = {name for name, dtype in typed if dtype in INTEGER_TYPES} | {*form.coordinates}
    if form.operands and dtypes[0] in INTEGER_TYPES:
        others.add("acc")
    return with_exact_integers(text, operation.integers, operation.rounded, frozenset(others), result in INTEGER_TYPES)


def new_output(operation: Operation, form: Form, arrays: Sequence[Layout]) -> Layout:
    """The layout that is allocated when the caller passes no output."""
    dtype = format_of(_implied_dtype(operation, form, arrays) if operation.dtype is None else operation.dtype)
    return Layout(dtype.name, dtype.bits, form.output.shape, dense_strides(form.output.shape, form.order), None)


def _implied_dtype(operation: Operation, form: Form, arrays: Sequence[Layout]) -> str:
    if not form.operands:
        bare = {leaf.name for leaf in leaves_of(_with_bias(operation, form)) if leaf.coordinates is None}
        full = [array for name, array in zip(operation.tensors, arrays, strict=True) if name in bare and array.shape]
        candidates = [full, arrays]
    else:
        candidates = [arrays[:1]]
    for among in candidates:
        if floats := {dtype_name(array.dtype) for array in among} & {"f16", "bf16", "f32", "f64"}:
            return floats.pop() if len(floats) == 1 else "f64" if "f64" in floats else "f32"
    raise InvalidArgumentError("the result's type does not follow from integers or 8-bit floats; pass dtype= or out=")


def _check_broadcast(view: View, layout: Layout) -> None:
    missing = len(view.shape) - len(layout.shape)
    if missing < 0 or any(has not in (1, wants) for has, wants in zip(layout.shape, view.shape[missing:], strict=True)):
        raise InvalidArgumentError(f"{view.name} has shape {tuple(layout.shape)}; it must broadcast to {view.shape}")


def _seen_as(view: View, layout: Layout) -> Layout | None:
    """The layout of the problem's tensor, or None if no strides describe it."""
    _check_broadcast(view, layout)
    missing = len(view.shape) - len(layout.shape)
    steps = [0] * missing + [0 if n == 1 else s for n, s in zip(layout.shape, strides_of(layout), strict=True)]
    strides = []
    for group in view.groups:
        axes = [axis for axis in group if view.shape[axis] != 1 and 0 not in view.shape]
        if any(steps[slow] != steps[fast] * view.shape[fast] for slow, fast in itertools.pairwise(axes)):
            return None
        strides.append(steps[axes[-1]] if axes else 0)
    if min(strides, default=0) < 0:
        return None
    return layout._replace(dtype=dtype_name(layout.dtype), shape=view.extents(), strides=strides)


def _expression_views(operation: Operation, form: Form, formula: str) -> list[View]:
    """The views of the expression's tensors. A bare one has the output's axes, and an indexed one keeps its own."""
    extents = dict(zip(form.coordinates, form.output.extents(), strict=True))
    leaves, names = leaves_of(formula), (*operation.tensors, *operation.scalars)
    for name in names:
        if name in extents or name in ("acc", "inf", form.output.name, *(view.name for view in form.operands)):
            raise InvalidArgumentError(f"{name} already has a meaning in this expression; use another name")
        if names.count(name) > 1:
            raise InvalidArgumentError(f"{name} is given twice; use another name")
        if name not in (leaf.name for leaf in leaves):
            raise InvalidArgumentError(f"the expression {formula!r} does not use the argument {name}; remove it")
    for name, _ in leaves:
        if name not in (
            *names,
            *extents,
            "acc",
            *(["acc2"] if any(view.name == "b2" for view in form.operands) else []),
        ):
            raise InvalidArgumentError(f"the expression {formula!r} uses {name}; pass it as {name}=")

    views = []
    for name in operation.tensors:
        indices = [leaf.coordinates for leaf in leaves if leaf.name == name]
        view = form.output._replace(name=name)
        if None in indices and len(indices) > 1 and view.groups != unmerged(*range(len(view.shape))):
            raise InvalidArgumentError(f"{name} stands both bare and with an index; pass it under two names")
        if any(index and (len(set(index)) < len(index) or not set(index) <= set(extents)) for index in indices):
            raise InvalidArgumentError(
                f"{name} must be indexed by coordinates: {', '.join(extents)}, each once at most"
            )
        if None not in indices and (index := indices[0]) is not None:
            view = View(name, tuple(extents[letter] for letter in index), unmerged(*range(len(index))))
        views.append(view)
    return views


def check_arguments(operation: Operation, arrays: Sequence[Layout]) -> None:
    """Raises what `plan_of` would about the expression's arguments. Extents may be PyTorch's symbols."""
    form = form_of(operation, arrays)
    views = _expression_views(operation, form, _with_bias(operation, form))
    for view, array in zip(views, arrays[len(arrays) - len(views) :], strict=True):
        _check_broadcast(view, array)


def _tensor_words(name: str, layout: Layout, offset: int, default: str | None) -> list[str]:
    is_default = layout.dtype == default and format_of(layout.dtype).bits > 8
    words = [] if is_default else [f"{name}.dtype={layout.dtype}"]
    axes = zip(layout.shape, strides_of(layout), dense_strides(layout.shape), strict=True)
    if 0 not in layout.shape and any(extent != 1 and stride != dense for extent, stride, dense in axes):
        words.append(f"{name}.strides={joined(strides_of(layout))}")
    elements, rest = divmod(8 * offset, layout.bits)
    if rest:
        raise InvalidArgumentError(f"{name} does not start on a whole element; copy it")
    return [*words, f"{name}.offset={elements}"] if offset else words


def plan_of(
    operation: Operation, arrays: Sequence[Layout], out: Layout | None, offsets: Sequence[int], alias: int | None = None
) -> Plan:
    """The problem that a call poses.

    Args:
        operation: What is called.
        arrays: The operands, then the expression's tensors.
        out: The caller's output, if any.
        offsets: How many bytes past a 16-byte boundary each of those starts.
        alias: The position of an array that starts where `out` does.
    """
    form = form_of(operation, [*arrays, out] if out else arrays)
    output = out or new_output(operation, form, arrays)
    if tuple(output.shape) != form.output.shape:
        raise InvalidArgumentError(f"out has shape {tuple(output.shape)}, and the result has {form.output.shape}")
    if operation.dtype is not None and dtype_name(operation.dtype) != dtype_name(output.dtype):
        raise InvalidArgumentError(f"out has type {output.dtype}, and dtype is {operation.dtype}; they must agree")
    if operation.math not in (None, "tf32"):
        raise InvalidArgumentError(f"math is {operation.math!r}; it must be 'tf32' or None")
    formula = formula_of(operation, form, [dtype_name(array.dtype) for array in arrays], dtype_name(output.dtype))
    first_extra = len(arrays) - len(operation.tensors)
    views = dict(enumerate(form.operands))
    views |= dict(enumerate(_expression_views(operation, form, formula), first_extra))

    if form.factor:
        formula = _replacing_acc(formula, Node("*", variable("acc"), Node("leaf", value=Leaf(form.factor, ()))))

    written = _seen_as(form.output, output)
    if written is None:
        raise InvalidArgumentError("the strides of out are negative, or its rows are unevenly spaced; pass another")
    dtype = dtype_name(arrays[0].dtype) if form.operands else written.dtype
    # NVIDIA's libraries let this variable overrule whatever a program asks for.
    is_tf32 = operation.math and dtype == "f32" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    words = [form.words, f"dtype={dtype}", *(["math=tf32"] if is_tf32 else [])]
    words += _tensor_words(form.output.name, written, offsets[len(arrays)] if out else 0, dtype)
    tensors, copies = {form.output.name: (len(arrays), written)}, {}
    for position, view in views.items():
        seen, offset = _seen_as(view, arrays[position]), offsets[position]
        if seen is None:
            copies[position], offset = view.shape, 0
            seen = _seen_as(view, arrays[position]._replace(shape=view.shape, strides=None))
            assert seen
        tensors[view.name] = position, seen
        if position != alias or position in copies or 0 in (*written.shape, *seen.shape):
            words += _tensor_words(view.name, seen, offset, None if view.name in form.own_types else dtype)
        elif position >= first_extra and seen._replace(device=written.device) == written:
            words.append(f"inplace={view.name}")
        else:
            raise InvalidArgumentError(f"out overlaps {view.name}; it may only be a tensor of the expression, whole")
    if formula != "acc" or not form.operands:
        words.append(f'{"epilogue" if form.operands else "expr"}="{formula}"')
    if listed := [name for name in operation.scalars if name not in ("alpha", "beta")]:
        words.append(f"scalars={','.join(listed)}")
    extents = dict(zip(form.coordinates, form.output.extents(), strict=True))
    check_scalars = overflow_check(formula, extents, operation.scalars) if operation.scalars else None
    return Plan(" ".join(words), tensors, output, copies, check_scalars)
