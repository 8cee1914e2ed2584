"""Decodes packed weights one element at a time, by the formulas of docs/quantization.md."""

import torch

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
SCALES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "e4m3": torch.float8_e4m3fn}


def decoded(words, keys):
    """The right operand, as [k, n] in f32. `keys` are those of the problem's line."""
    n, k, is_shared = int(keys["n"]), int(keys["k"]), keys["group"] == "16x128"
    outputs, inputs = (k, n) if "transposed" in keys else (n, k)
    bits, group = 4 if keys["packed"] in ("u4", "e2m1") else 8, 128 if is_shared else int(keys["group"])
    panels = words.view(torch.uint8).unflatten(1, (-(-inputs // 128), -1))
    output, column = torch.arange(outputs)[:, None], torch.arange(inputs)
    row, half, input = output % 8, output % 16 // 8, column % 128

    def byte(offset):
        return panels[output // 16, column // 128, offset]

    piece, eight = input // (128 // bits), input % (128 // bits) // 8
    lane = 4 * row + input % 8 // 2
    if bits == 4:
        word = 4 * (128 * (piece // 2) + 4 * lane + 2 * (piece % 2) + half)
    else:
        word = 4 * (256 * half + 128 * (piece // 4) + 4 * (lane ^ lane // 8) + piece % 4)
    place = 4 * (input % 2) + eight if bits == 4 else 2 * eight + input % 2
    codes = (byte(word + place * bits // 8) >> place * bits % 8) & (2**bits - 1)

    number, dtype = 0 * input if is_shared else 16 * (input // group) + 2 * row + half, SCALES.get(keys["scales"])
    size = dtype.itemsize if dtype else 1
    stored = torch.stack([byte(256 * bits + number * size + each) for each in range(size)], -1)
    scales = stored.view(dtype)[..., 0].float() if dtype else torch.exp2(stored[..., 0].float() - 127)
    if keys["packed"] == "e2m1":
        values = E2M1[codes]
    elif keys["packed"] == "e4m3":
        values = codes.byte().view(torch.float8_e4m3fn).float()
    else:
        values = codes - (byte(256 * bits + 2048 // group * size + number) if "zeros" in keys else 2 ** (bits - 1))
    return values * scales if "transposed" in keys else (values * scales).T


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
