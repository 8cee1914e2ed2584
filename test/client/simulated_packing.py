"""The plain factors of a product with packed weights."""

import torch

from warptune._packed.reference import packed_values

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def decoded(words, keys):
    """The right operand, as [k, n] in f32. `keys` are those of the problem's line."""
    n, k = int(keys["n"]), int(keys["k"])
    outputs, inputs = (k, n) if "transposed" in keys else (n, k)
    values = packed_values(words, keys, inputs, (torch.arange(outputs)[:, None], torch.arange(inputs)))
    return values if "transposed" in keys else values.T


def rounded(x):
    """What `activations=e4m3` makes of x, in f32."""
    groups = torch.nn.functional.pad(x.float(), (0, -x.size(-1) % 128)).unflatten(-1, (-1, 128))
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-4) * (1 / 448)
    return ((groups / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2)[..., : x.size(-1)]


def factors_of(keys, tensors):
    """The factors of a packed problem's products."""
    a, weights = tensors["a"], {name: decoded(tensors[name], keys) for name in ("b", "b2") if name in tensors}
    if "activations" in keys:
        return weights | {"a": rounded(a)}
    return {name: weight.to(a.dtype) for name, weight in weights.items()}
