"""Learns the types of a kernel's parameters from the compiler, which spells them out in the name of a template."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .. import _native
from .._client import Client
from .._errors import FailedPreconditionError
from .spec import use_spec

_FORMATS = {"bool": "u8", "char": "i8", "signed char": "i8", "unsigned char": "u8", "short": "i16"}
_FORMATS |= {"unsigned short": "u16", "int": "i32", "unsigned": "u32", "long": "i64", "unsigned long": "u64"}
_FORMATS |= {"long long": "i64", "unsigned long long": "u64", "float": "f32", "double": "f64"}
_FORMATS |= {"struct __half": "f16", "struct __nv_bfloat16": "bf16"}
_TABLE, _POINTER, _CONSTANT = 99, 100, 200
# The user's macros are still defined here, so every name has the prefix.
_PROBE = f"""
struct __half;
struct __nv_bfloat16;
template <class> struct warptune_kind {{ static constexpr int warptune_code = 0; }};
template <class warptune_T> constexpr int warptune_of = warptune_kind<warptune_T>::warptune_code;
template <class warptune_T> struct warptune_kind<warptune_T*> {{
  static constexpr int warptune_code =
      {_POINTER} + (warptune_of<warptune_T> < {_POINTER} ? warptune_of<warptune_T> : {_TABLE});
}};
template <class warptune_T> struct warptune_kind<const warptune_T*> {{
  static constexpr int warptune_code = {_CONSTANT - _POINTER} + warptune_of<warptune_T*>;
}};
template <int...> struct warptune_kinds {{}};
template <class... warptune_T>
__host__ __device__ warptune_kinds<warptune_of<warptune_T>...> warptune_kinds_of(void (*)(warptune_T...));
template <class> __global__ void warptune_probe(float*) {{}}
""" + "".join(
    f"template <> struct warptune_kind<{name}> {{ static constexpr int warptune_code = {code}; }};\n"
    for code, name in enumerate(_FORMATS, 1)
)
_OF_COMPILING = "compiler", "cutlass", "headers", "options", "defines", "sizes", "parameters", "constraints"


class ParameterType(NamedTuple):
    format: str | None = None
    """Of the parameter, or of what it points to. None for any but C++'s own numbers and the 16-bit floats."""
    is_pointer: bool = False
    is_writable: bool = False
    is_table: bool = False
    """Whether it points to pointers."""


def _compile(client: Client, probe: Mapping[str, Any], sizes: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    shown = use_spec(
        probe,
        folder / "probe.toml",
        sizes,
        lambda line: _native.text_from("client_show", client._handle, _native.encode(line)),
    )
    code: dict[str, Any] = json.loads(shown)["kernels"][0]
    return code


def _fault_of(kernel: str, log: str) -> str:
    """An error in the probe's own line, and in none before it, lies in the kernel's name."""
    first = re.search(r".*\berror\b[^:]*: (.*)", log)
    if first and first[0].startswith("__nv_name_map"):
        cause = "" if "warptune_" in first[1] else f" ({first[1]})"
        return f"{kernel} names no single __global__ function of the source{cause}; give it with any template arguments"
    return f"the first configuration of {kernel} does not compile:\n{log.partition('__nv_name_map')[0].rstrip()}"


def parameter_types(
    client: Client, keys: Mapping[str, Any], sizes: Mapping[str, Any], folder: Path
) -> list[ParameterType]:
    """Those of the default configuration, or else of the middle or the last. Raises if none of the three compiles."""
    source = folder / keys["source"]
    (folder / "warptune_probe.cu").write_text(f"#include <{source.name}>\n{_PROBE}", "utf-8")
    probe = {key: keys.get(key) for key in _OF_COMPILING} | {
        "source": "warptune_probe.cu",
        "include": [*([source.parent] if source.parent != folder else []), *keys.get("include", ())],
        "kernel": f"warptune_probe<decltype(warptune_kinds_of(&{keys['kernel']}))>",
        "grid": 1,
        "block": 1,
        "arguments": [{"name": "out", "type": "f32", "shape": 1, "reference": "0"}],
    }
    space = keys["parameters"]
    from_middle = {name: [*values[len(values) // 2 :], *values[: len(values) // 2]] for name, values in space.items()}
    logs = []
    for order in space, from_middle, {name: values[::-1] for name, values in space.items()}:
        code = _compile(client, probe | {"parameters": order}, sizes, folder)
        if code["key"]:
            formats = dict(enumerate(_FORMATS.values(), 1))
            return [
                ParameterType(formats.get(kind % 100), kind >= _POINTER, kind // 100 == 1, kind % 100 == _TABLE)
                for kind in map(int, re.findall(r"Li(\d+)E", code["entry"]))
            ]
        logs.append(code["log"] or code["defect"])
    raise FailedPreconditionError(_fault_of(keys["kernel"], logs[0]))
