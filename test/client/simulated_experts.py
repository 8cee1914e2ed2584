"""Grouped products and mixtures of experts for the simulated GPU, one expert at a time."""

import itertools

import torch
from simulated_expressions import evaluate
from simulated_packing import decoded, rounded


def _product(keys, rows, weight):
    """`weight` is [k, n], or packed words."""
    if "activations" in keys:
        return rounded(rows).double() @ decoded(weight, keys).double()
    return rows.double() @ (decoded(weight, keys).to(rows.dtype) if "packed" in keys else weight).double()


def _affine(sums, tensors, name, expert):
    sums = sums * tensors[f"{name}_scale"][expert].double() if f"{name}_scale" in tensors else sums
    return sums + tensors[f"{name}_bias"][expert].double() if f"{name}_bias" in tensors else sums


def grouped_products(keys, tensors):
    a, b, sums = tensors["a"], tensors["b"], torch.zeros_like(tensors["d"], dtype=torch.float64)
    for expert, (start, end) in enumerate(itertools.pairwise([0, *tensors["ends"].tolist()])):
        if keys.get("along") == "k":
            sums[expert] = a[:, start:end].double() @ b[start:end].double()
        elif end > start:
            sums[start:end] = _affine(_product(keys, a[start:end], b[expert]), tensors, "b", expert)
    return sums


def mixture(keys, tensors):
    x, routes = tensors["x"], tensors["routes"]
    y = torch.zeros_like(x, dtype=torch.float64)

    def linear(name, expert, rows):
        n, k = (keys["hidden"], keys["inner"]) if name == "down" else (keys["inner"], keys["hidden"])
        weight = tensors[name][expert] if "packed" in keys else tensors[name][expert].T
        return _affine(_product(keys | {"n": n, "k": k}, rows, weight), tensors, name, expert).float()

    for expert in range(int(keys["experts"])):
        tokens, slots = (routes == expert).nonzero(as_tuple=True)
        if len(tokens):
            products = {name: linear(name, expert, x[tokens]) for name in ("gate", "up")}
            hidden = evaluate(keys["activation"], lambda name, *_, of=products: of[name], {}, torch.float32).to(x.dtype)
            results = linear("down", expert, hidden).to(x.dtype).double()
            y.index_add_(0, tokens, results * tensors["weights"][tokens, slots, None])
    return y
