"""Describes what a reference computes, in a text that changes when the reference does."""

import functools
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_DEEPEST = 12


def _is_plain(value: Any) -> bool:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    return isinstance(
        value, (*_PLAIN, *([torch.dtype] if torch else []), *([numpy.dtype, numpy.generic] if numpy else []))
    )


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _members_of(kind: type) -> list[Any]:
    """The attributes and methods that the program's own classes give to this one."""
    members = []
    for each in kind.__mro__:
        file = getattr(sys.modules.get(each.__module__), "__file__", None) or ""
        if each.__module__ not in sys.builtin_module_names and not file.startswith(_INSTALLED):
            members += [item for item in vars(each).items() if not item[0].startswith("__")]
    return members


def _parts_of(value: Any, is_first: bool) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, frozenset | set):
        return sorted(repr(each) for each in value if _is_plain(each))
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return [value.dtype, tuple(value.shape)]
    if isinstance(value, types.FunctionType):
        if value.__code__.co_filename.startswith(_INSTALLED) and not is_first:
            return [value.__module__, getattr(value, "__wrapped__", None)]
        names = sorted(set(_names_in(value.__code__)))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        used += inspect.getclosurevars(value).nonlocals.values()
        modules = [vars(each) for each in used if isinstance(each, types.ModuleType)]
        members = [module[name] for module in modules for name in names if name in module]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, members]
    if isinstance(value, type):
        return _members_of(value)
    if isinstance(value, types.ModuleType):
        return []
    if isinstance(value, staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    methods = [inspect.getattr_static(type(value), name, None) for name in ("__call__", "forward")]
    return [getattr(value, "__dict__", None), *filter(inspect.isfunction, methods), *_members_of(type(value))]


def fingerprint(reference: Any) -> str:
    """Covers its code, and the functions and plain values that it reaches, but not an array's elements."""
    seen: dict[int, Any] = {}  # It holds the objects, so that no id is used twice.

    def describe(value: Any, depth: int) -> str:
        if _is_plain(value):
            return repr(value)
        name = getattr(value if inspect.isroutine(value) or inspect.isclass(value) else type(value), "__name__", "")
        if id(value) in seen or depth > _DEEPEST:
            return str(name)
        if not isinstance(value, tuple):  # Whether equal tuples are one object is up to the interpreter.
            seen[id(value)] = value
        return f"{name}({','.join(describe(part, depth + 1) for part in _parts_of(value, not depth))})"

    return describe(reference, 0)
