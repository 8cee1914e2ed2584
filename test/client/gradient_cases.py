"""Seeded random expressions, and the check of their gradients against autograd's. It runs on any device."""

import random

import torch
from simulated_expressions import REAL_FUNCTIONS, evaluate, reader

import warptune

SPECIAL = 0.0, 0.0, 1.0, -1.0, 2.0, torch.inf, -torch.inf, torch.nan
SHAPE = 6, 8
SHAPES = {"x": SHAPE, "y": SHAPE, "t": SHAPE[::-1], "row": SHAPE[:1], "col": SHAPE[1:], "s": (), "u": (SHAPE[0], 1)}
LEAVES = "x", "x", "x", "y", "y", "t[j,i]", "row[i]", "col[j]", "s[]", "u", "alpha", "beta", "j", "2", "0.5", "0"


def random_expression(seed, leaves=LEAVES):
    rng = random.Random(seed)
    levels = rng.choice([2, 3, 3])

    def tree(depth):
        if depth == 0 or (depth < levels and rng.random() < 0.1):
            return rng.choice(leaves)
        u, v, w = (tree(depth - 1) for _ in range(3))
        return rng.choice(
            [
                *[f"{rng.choice([*REAL_FUNCTIONS, 'relu', 'abs', 'floor', '-'])}({u})" for _ in range(5)],
                *[f"({u} {rng.choice(['+', '-', '*', '*', '/', '/', '%', '//'])} {v})" for _ in range(4)],
                f"({u} ** {rng.choice([v, v, 0, 1, 2, 3, -1, 0.5, -0.5, 1.5])})",
                f"{rng.choice(['min', 'max'])}({u}, {v})",
                rng.choice([f"clamp({u}, {v}, {w})", f"where({u} > 0, {v}, {w})", f"({u} if {v} <= {w} else {w})"]),
            ]
        )

    return tree(levels)


def random_epilogue(seed):
    text = random_expression(seed, (*["acc"] * 8, *LEAVES))
    return text if "acc" in text else f"acc * {text}"


def with_special_values(shape, generator, dtype=torch.float64, share=0.3):
    """The others are a few numbers that f32 holds, so that ties are common and exact."""
    plain = torch.tensor([-1.625, -0.6875, 0.4375, 0.8125, 1.3125, 2.1875], dtype=dtype)
    plain, special = (
        v[torch.randint(len(v), shape, generator=generator)] for v in (plain, torch.tensor(SPECIAL, dtype=dtype))
    )
    return torch.where(torch.rand(shape, generator=generator) < share, special, plain)


def autograd_of(result, tensors, grad):
    if not result.requires_grad:
        return [torch.zeros_like(tensor) for tensor in tensors]
    return torch.autograd.grad(result.expand(grad.shape), tensors, grad.to(result.dtype), materialize_grads=True)


def assert_same(found, wanted, text, tolerance=1e-9):
    found, wanted = ([tensor.detach().cpu().double() for tensor in each] for each in (found, wanted))
    torch.testing.assert_close(
        found, wanted, rtol=tolerance, atol=tolerance, equal_nan=True, msg=lambda m: f"{text}\n{m}"
    )


def used_in(text, arguments):
    names = set("".join(c if c.isalnum() else " " for c in text).split())
    return {name: value for name, value in arguments.items() if name in names}


def check_elementwise(device, text, seed, dtype=torch.float64, tolerance=1e-9):
    generator = torch.Generator().manual_seed(seed)
    tensors = used_in(text, {name: with_special_values(shape, generator, dtype) for name, shape in SHAPES.items()})
    scalars = used_in(text, {"alpha": 1.5, "beta": [0.0, -0.75][seed % 2]})
    ours = {name: tensor.to(device, copy=True).requires_grad_() for name, tensor in tensors.items()}
    result = warptune.elementwise(text, **ours, **scalars)
    grad = with_special_values(result.shape, generator, dtype, share=0.1)
    inputs = [tensor.requires_grad_() for tensor in tensors.values()]
    wanted = evaluate(text, reader(tensors, ["i", "j"], SHAPE), scalars, dtype)
    found = torch.autograd.grad(result, [*ours.values()], grad.to(device))
    assert_same([result, *found], [wanted.expand(result.shape), *autograd_of(wanted, inputs, grad)], text, tolerance)


def check_random_elementwise(device, seed, **options):
    check_elementwise(device, f"{random_expression(seed)} + (x > 9)", seed, **options)


def check_random_epilogue(device, seed):
    """The seed also chooses which operands are frozen."""
    text = random_epilogue(seed)
    generator = torch.Generator().manual_seed(seed)
    shapes = {"a": (SHAPE[0], 3), "w": (SHAPE[1], 3), "bias": SHAPE[1:]} | used_in(text, SHAPES)
    tensors = {name: with_special_values(shape, generator, share=0.15) for name, shape in shapes.items()}
    scalars = used_in(text, {"alpha": 1.5, "beta": [0.0, -0.75][seed % 2]})
    if scalars.get("beta") == 0:  # Whether a product that is ignored passes NaN to its operands is not defined.
        tensors |= {name: tensors[name].nan_to_num(0, 1, -1) for name in "aw"}
    learned = [name for name in tensors if name not in [(), ("w",), ("a", "w")][seed % 3]]
    ours = {name: tensor.to(device, copy=True).requires_grad_(name in learned) for name, tensor in tensors.items()}
    result = warptune.linear(ours["a"], ours["w"], ours["bias"], epilogue=text, **used_in(text, ours), **scalars)
    grad = with_special_values(SHAPE, generator, share=0.05)
    inputs = [tensors[name].requires_grad_() for name in learned]
    acc = tensors["a"] @ tensors["w"].T + tensors["bias"]
    wanted = evaluate(text, reader(tensors | {"acc": acc}, ["i", "j"], SHAPE), scalars, torch.float64)
    found = torch.autograd.grad(result, [ours[name] for name in learned], grad.to(device), materialize_grads=True)
    assert_same([result, *found], [wanted.expand(SHAPE), *autograd_of(wanted, inputs, grad)], text)
