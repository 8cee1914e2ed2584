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
_POINTER, _CONSTANT = 100, 200
_PROBE = f"""
template <class T> struct warptune_kind {{ static constexpr int value = 0; }};
template <class T> struct warptune_kind<T*> {{
  static constexpr int value = {_POINTER} + warptune_kind<T>::value % 100;
}};
template <class T> struct warptune_kind<const T*> {{
  static constexpr int value = {_CONSTANT} + warptune_kind<T>::value % 100;
}};
template <int...> struct warptune_kinds {{}};
template <class... T> __host__ __device__ warptune_kinds<warptune_kind<T>::value...> warptune_kinds_of(void (*)(T...));
template <class Kinds> __global__ void warptune_probe(float*) {{}}
""" + "".join(
    f"template <> struct warptune_kind<{name}> {{ static constexpr int value = {code}; }};\n"
    for code, name in enumerate(_FORMATS, 1)
)
_OF_COMPILING = "compiler", "cutlass", "headers", "options", "defines", "sizes", "parameters", "constraints"


class ParameterType(NamedTuple):
    format: str | None = None
    """Of the parameter, or of what it points to. None for any but C++'s own numbers."""
    is_pointer: bool = False
    is_writable: bool = False


def parameter_types(
    client: Client, keys: Mapping[str, Any], sizes: Mapping[str, Any], folder: Path
) -> list[ParameterType]:
    """Those of the spec's default configuration. Raises FailedPreconditionError if that does not compile."""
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
    shown = use_spec(
        probe,
        folder / "probe.toml",
        sizes,
        lambda line: _native.text_from("client_show", client._handle, _native.encode(line)),
    )
    (code,) = json.loads(shown)["kernels"]
    if not code["key"]:
        raise FailedPreconditionError(
            f"the first configuration of {keys['kernel']} does not compile:\n{code['log'] or code['defect']}"
        )
    formats = [None, *_FORMATS.values()]
    kinds = map(int, re.findall(r"Li(\d+)E", code["entry"]))
    return [ParameterType(formats[kind % 100], kind >= _POINTER, _POINTER <= kind < _CONSTANT) for kind in kinds]
