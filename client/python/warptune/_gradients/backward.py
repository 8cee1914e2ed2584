"""The backward pass of each operation, made of the operations themselves. So it has a backward pass too."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._arrays.layout import Layout
from .._dtypes import INTEGER_TYPES, dtype_name
from .._errors import InvalidArgumentError
from .._expressions import Node, constant_of, variable
from .._operation import KINDS, GradientRequest, Operation, form_of
from .._plans import formula_of, new_output
from .derivatives import GRAD, gradients_of, is_selection
from .steps import Step, Steps
from .variables import PRODUCT, Caller, Source, in_variables, placement_of, run_steps, scalar_variables, torch_dtype

_GRAD, _RESULT = GRAD.value.name, "result"
_HALVES = "f16", "bf16"


class _Program(NamedTuple):
    """The steps of a backward pass. They follow from the expression, types, broadcasts and the gradients needed."""

    steps: dict[str, Step]
    gradients: dict[str, str]  # For each variable that has a gradient, the name of the gradient's tensor.
    reads: frozenset[str]
    operand_dtype: str  # The type in which the gradient of the product is multiplied.
    scale: tuple[str, Node] | None  # An operator and a number that are yet to be applied to that gradient.


def _real_type(dtypes: Sequence[str]) -> str:
    return "f64" if "f64" in dtypes else "f32"


def _product_type(operand: str) -> str:
    return "i64" if operand in INTEGER_TYPES else _real_type([operand])


def _names_in(gradients: Mapping[str, Node]) -> frozenset[str]:
    return frozenset(leaf.name for gradient in gradients.values() for leaf in gradient.leaves)


def _without_scale(gradient: Node, nonzero_scalars: frozenset[str]) -> tuple[Node, tuple[str, Node] | None]:
    """A factor that is the same for all elements can be applied after a product, unless it is 0, infinite or NaN."""
    if gradient.op in ("*", "/") and is_selection(gradient.arguments[0]):
        rest, factor = gradient.arguments
        if _is_finite_nonzero(constant_of(factor)) or (factor.op == "leaf" and factor.value.name in nonzero_scalars):
            return rest, (gradient.op, factor)
    return gradient, None


def _is_finite_nonzero(value: Any) -> bool:
    return isinstance(value, (int, float)) and value != 0 and abs(value) <= torch.finfo(torch.float32).max


_in_variables = functools.lru_cache(maxsize=1024)(in_variables)


@functools.lru_cache(maxsize=1024)
def _program(
    root: Node,
    sources: tuple[Source, ...],
    axes: tuple[int, ...],
    dtypes: tuple[str, ...],
    needs: tuple[bool, ...],
    operands: int,
    nonzero_scalars: frozenset[str],
) -> _Program:
    """`axes` has an entry for each source and `dtypes` one for each tensor. Both end with one for the output."""
    real, output = _real_type(dtypes), dtypes[-1]
    axes_of = dict(zip([source.name for source in sources], axes, strict=False))
    axes_of |= dict.fromkeys((_GRAD, _RESULT, PRODUCT), axes[-1])
    types = {source.name: "i32" if source.position is None else dtypes[source.position] for source in sources}
    types |= {_GRAD: output, _RESULT: output, PRODUCT: _product_type(dtypes[0])}
    wanted = {source.name for source in sources if source.position is not None and needs[source.position]}
    if any(needs[:operands]):
        wanted.add(PRODUCT)

    gradients = gradients_of(root, axes_of, wanted, root)
    # Like PyTorch, keep the result in place of inputs where the derivative is a function of it, unless it is rounded.
    is_copied = root.op == "relu" and root.arguments[0].op == "leaf" and types.get(str(root.arguments[0])) == output
    if not operands and (output == real or is_copied):
        by_result = gradients_of(root, axes_of, wanted, variable(_RESULT))
        if any(name in types for name in _names_in(gradients) - _names_in(by_result)):
            gradients = by_result

    steps, names, operand_dtype, scale = Steps(types, real), {}, _real_type(dtypes[:1]), None
    positions = [source.position for source in sources]
    for source in sources:
        if source.name in gradients:
            is_whole = positions.count(source.position) == 1  # Otherwise it is yet to be added to another.
            names[source.name] = steps.store(gradients[source.name], types[source.name] if is_whole else real)
    if PRODUCT in gradients:
        gradient = gradients[PRODUCT]
        # 16-bit operands stay as they are only if their type holds the gradient exactly.
        if output == dtypes[0] and output in _HALVES:
            unscaled, factor = _without_scale(gradient, nonzero_scalars)
            if is_selection(unscaled):
                gradient, scale, operand_dtype = unscaled, factor, output
        names[PRODUCT] = steps.store(gradient, operand_dtype)
    return _Program(steps.steps, names, _names_in(gradients), operand_dtype, scale)


class Backward:
    """The backward pass of one call. It holds no tensor.

    Attributes:
        saved: The positions of the tensors that it reads. The result comes after the operation's tensors.
        reads_product: Whether it needs `acc`, which it then computes again.
    """

    def __init__(
        self, operation: Operation, layouts: Sequence[Layout], scalars: Sequence[Any], needs: Sequence[bool]
    ) -> None:
        self._operation, self._layouts, self._needs = operation, layouts, needs
        form = form_of(operation, layouts)
        self.output = new_output(operation, form, layouts)
        self._dtypes = dtypes = (*[dtype_name(layout.dtype) for layout in layouts], self.output.dtype)
        self._count = len(layouts) - len(operation.tensors)
        formula = formula_of(operation, form, dtypes[:-1], dtypes[-1])
        self._root, self._sources = _in_variables(formula, operation.tensors, operation.scalars, self._count)
        shapes = [layout.shape for layout in layouts]
        self._placements = [source.placement(form, shapes) for source in self._sources]
        axes = (*[each.axes() for each in self._placements], placement_of(form, None, form.output.shape).axes())
        nonzero_scalars = frozenset(name for name, value in self._named(scalars).items() if _is_finite_nonzero(value))
        self._program = _program(
            self._root, self._sources, axes, dtypes, tuple(needs), len(form.operands), nonzero_scalars
        )
        if operation.narrows_gradient or KINDS[operation.kind].narrows_gradient:
            self._program = self._program._replace(operand_dtype=dtypes[0])

        reads = self._program.reads
        self.reads_product = PRODUCT in reads
        saved = {source.position for source in self._sources if source.name in reads and source.position is not None}
        if self.reads_product:
            saved |= {*range(self._count)}
        # For each operand that needs a gradient, the other operands.
        operands = range(len(form.operands))
        self._others = {own: [other for other in operands if other != own] for own in operands if needs[own]}
        if PRODUCT in self._program.gradients:
            saved.update(*self._others.values())
        self.saved = sorted(saved | {len(layouts)} if _RESULT in reads else saved)

    def run(self, call: Caller, saved: Sequence[Any], scalars: Sequence[Any], grad: Any) -> list[Any]:
        """The gradient of each tensor that needs one, given the output's."""
        program, tensors = self._program, dict(zip(self.saved, saved, strict=True))
        values = {_GRAD: grad, _RESULT: tensors.get(len(self._layouts))} | self._named(scalars)
        for source, placement in zip(self._sources, self._placements, strict=True):
            if source.name in program.reads:
                values[source.name] = source.value(placement, tensors, grad.device)
        if self.reads_product:
            values[PRODUCT] = self._product(call, [tensors[position] for position in range(self._count)])
        run_steps(call, program.steps, values, grad)

        found: list[Any] = [None] * len(self._layouts)
        for source, placement in zip(self._sources, self._placements, strict=True):
            if source.position is not None and source.name in program.gradients:
                part = placement.restore(values[program.gradients[source.name]], self._layouts[source.position].shape)
                earlier = found[source.position]
                real = torch_dtype(_real_type(self._dtypes))
                found[source.position] = part if earlier is None else earlier.to(real) + part.to(real)
        if PRODUCT in program.gradients:
            of_product = _converted(values[program.gradients[PRODUCT]], program.operand_dtype)
            if of_product.shape != grad.shape:
                of_product = of_product.expand(grad.shape)
            for position in self._others:
                found[position] = self._of_operand(call, position, of_product, tensors, scalars)
        for position, (layout, dtype) in enumerate(zip(self._layouts, self._dtypes, strict=False)):
            if found[position] is not None:
                found[position] = _converted(found[position], dtype)
            elif self._needs[position]:
                found[position] = torch.zeros(layout.shape, dtype=torch_dtype(dtype), device=grad.device)
        return found

    def forward_in_two_steps(self, call: Caller, tensors: Sequence[Any], scalars: Sequence[Any]) -> Any:
        """The operation's result, by way of the unrounded product, which autograd then keeps in place of an operand."""
        is_narrow = self._program.operand_dtype in _HALVES and self._program.scale is None
        product = self._product(call, tensors[: self._count], is_narrow)
        # A product that only decides a condition passes nothing on. Zeros would become NaN at an infinite operand.
        values = {PRODUCT: product if PRODUCT in self._program.gradients else product.detach()}
        for source, placement in zip(self._sources, self._placements, strict=True):
            values[source.name] = source.value(placement, tensors, product.device)
        types = tuple((name, dtype_name(value.dtype)) for name, value in values.items())
        steps, name = _forward_steps(self._root, types, _real_type(self._dtypes), self.output.dtype)
        values |= self._named(scalars)
        run_steps(call, steps, values, product)
        result, dtype = values[name], torch_dtype(self.output.dtype)
        if (result.dtype, result.shape, result.stride()) == (dtype, product.shape, product.stride()):
            return result
        return torch.empty_like(product, dtype=dtype).copy_(result)

    def _named(self, scalars: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(scalar_variables(self._operation.scalars), scalars, strict=True))

    def _product(self, call: Caller, operands: Sequence[Any], narrows_gradient: bool = False) -> Any:
        kind, settings, dtype = self._operation.kind, self._operation.settings, _product_type(self._dtypes[0])
        product = Operation(kind, settings, dtype=dtype, math=self._operation.math, narrows_gradient=narrows_gradient)
        return call(product, operands, ())

    def _of_operand(
        self, call: Caller, position: int, grad: Any, saved: Mapping[int, Any], scalars: Sequence[Any]
    ) -> Any:
        operation, program, own = self._operation, self._program, self._dtypes[position]
        if (gradient := KINDS[operation.kind].gradient) is None:
            raise InvalidArgumentError(f"{operation.kind} has no gradient; detach its operands, or use no_grad")
        # tf32 has the range of f32, and as many digits as either 16-bit type: all that the forward pass's operands and
        # result had.
        is_16_bit = own in _HALVES and self._dtypes[-1] in _HALVES and "f64" not in self._dtypes
        math = operation.math if own == "f32" else "tf32" if is_16_bit and program.operand_dtype == "f32" else None
        template = Operation("", math=math, when=operation.when)
        factors = []
        if program.scale:
            op, factor = program.scale
            template = template._replace(expression=f"acc {op} alpha", scalars=("alpha",))
            factors.append(float(constant_of(factor) or self._named(scalars)[str(factor)]))

        def multiply(kind: str, settings: Any, tensors: Sequence[Any], is_summed: bool = False) -> Any:
            dtype = _real_type([own]) if is_summed or own not in _HALVES else own
            stated = None if dtype == program.operand_dtype else dtype
            return call(template._replace(kind=kind, settings=settings, dtype=stated), tensors, factors)

        # Where the gradient is narrowed, the operands keep their types. So does any after the two that are multiplied.
        multiplied = range(0 if KINDS[operation.kind].narrows_gradient else 2)
        others = {
            i: _converted(saved[i], program.operand_dtype) if i in multiplied else saved[i]
            for i in self._others[position]
        }
        return gradient(GradientRequest(operation, position, self._layouts[position], others, grad, multiply))


@functools.lru_cache(maxsize=1024)
def _forward_steps(
    root: Node, types: tuple[tuple[str, str], ...], real: str, dtype: str
) -> tuple[dict[str, Step], str]:
    steps = Steps(dict(types), real)
    return steps.steps, steps.store(root, dtype)


def _converted(tensor: Any, dtype: str) -> Any:
    wanted = torch_dtype(dtype)
    return tensor if tensor.dtype == wanted else tensor.to(wanted)
