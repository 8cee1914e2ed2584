"""Tells the server how to launch a configuration that Triton has compiled."""

import re
from collections.abc import Callable
from typing import Any

from .._dtypes import find_format
from .builds import SCALAR_TYPES, Build
from .memory import Memory
from .unsupported import UnsupportedError

_FORMS = ("ttir", "ttgir", "llir", "ptx")


def _number(value: float, kind: str) -> dict[str, str]:
    """The API's Kernel.Argument. Formulas have no infinity or NaN, but a power that overflows gives them."""
    value -= 2**64 if isinstance(value, int) and value >= 2**63 else 0  # The same bits.
    text = repr(int(value) if isinstance(value, int) else float(value))
    return {
        "value": text.replace("inf", "2.0**9999").replace("nan", "2.0**9999*0"),
        "dtype": f"DATA_TYPE_{kind.upper()}",
    }


def _descriptor(descriptor: Any, map: dict[str, Any] | None, place: dict[str, Any]) -> list[dict[str, Any]]:
    """The arguments that Triton's launcher makes of a descriptor."""
    shape, strides, fills_nan = descriptor.shape, descriptor.strides, descriptor.padding == "nan"
    sizes = [*(_number(each, "i32") for each in shape), *(_number(each, "i64") for each in strides)]
    if map is None:
        return [place, *(_number(each, "i64") for each in (*shape, *strides)), _number(fills_nan, "u8"), *sizes]
    if map["fp4_padded"]:
        raise UnsupportedError("it has a descriptor of padded 4-bit elements")
    found = find_format(descriptor.base.dtype)
    described: dict[str, Any] = {
        key: [str(each) for each in values]
        for key, values in {"shape": shape, "strides": strides, "box": map["block_size"]}.items()
    }
    described |= {"buffer": place["buffer"], "swizzle_bytes": str([0, 32, 64, 128][map["swizzle"]])}
    described |= {"l2_promotion_bytes": "128", "fills_nan": fills_nan}
    kind = found.name if found else f"u{8 * map['elem_size']}"
    return [
        {"tensor_map": described, "byte_offset": place["byte_offset"], "dtype": f"DATA_TYPE_{kind.upper()}"},
        *sizes,
    ]


def variant_of(build: Build, memory: Memory, put: Callable[[bytes], str]) -> dict[str, Any]:
    """The API's Kernel.Variant. `put` uploads a file, and returns its key."""
    if not build.kernel:
        return {"config": build.config, "error": build.error}
    metadata, asm, maps = build.kernel.metadata, build.kernel.asm, build.tensor_maps()
    if metadata.launch_cooperative_grid:
        raise UnsupportedError("it is a cooperative launch")
    arguments = []
    for name, kind in build.parameters.items():
        if name in maps:
            arguments += _descriptor(build.arguments[name], maps[name], memory.argument(name))
        else:
            arguments.append(
                _number(build.arguments[name], SCALAR_TYPES[kind]) if kind in SCALAR_TYPES else memory.argument(name)
            )
    grid = [build.grid[0] * metadata.num_ctas, *build.grid[1:]]
    # Triton's own scratch, and its profiler's, follow the user's arguments.
    entry = re.search(r"\.entry \w+\((.*?)\)", asm["ptx"], re.DOTALL)
    scratches = metadata.global_scratch_size, getattr(metadata, "profile_scratch_size", 0)
    for size in scratches[: (entry[1].count(".param") if entry else 0) - len(arguments)]:
        arguments.append({"scratch": f"{size} * prod({grid})"})
    call = {
        "entry": metadata.name,
        "arguments": arguments,
        "grid": [str(extent) for extent in grid],
        "block": [str(32 * metadata.num_warps)],
        "cluster": str(metadata.num_ctas),
        "shared_bytes": str(metadata.shared),
        "clears": [memory.clear(name) for name in sorted(build.cleared)],
    }
    texts = {form: asm[form].encode() for form in _FORMS if form in asm} | {"source": build.function.src.encode()}
    forms = {form: put(text) for form, text in texts.items()}
    return {"config": build.config, "cubin": put(asm["cubin"]), "call": call, "forms": forms}
