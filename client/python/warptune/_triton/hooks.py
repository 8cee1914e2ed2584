"""Finds out what a configuration's `pre_hook` does, so that the server can do the same."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .unsupported import UnsupportedError


def _identity(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride()


class _Watcher(TorchDispatchMode):  # type: ignore[misc]
    """Lets nothing be written."""

    def __init__(self, names: Mapping[tuple[Any, ...], str]) -> None:
        super().__init__()
        self._names = names
        self.cleared: set[str] = set()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not operation._schema.is_mutable:
            return operation(*args, **(kwargs or {}))
        aten = torch.ops.aten
        clears = operation is aten.zero_.default or (operation is aten.fill_.Scalar and str(args[1]) in ("0", "0.0"))
        if not clears or _identity(args[0]) not in self._names:
            raise UnsupportedError("its pre_hook does more than set arguments to zero and change descriptors")
        self.cleared.add(self._names[_identity(args[0])])
        return args[0]


def cleared_by(hook: Callable[[dict[str, Any]], Any], arguments: Mapping[str, Any]) -> set[str]:
    """The arguments that a hook sets to zero. It gets the real descriptors, and tensors that have no memory."""
    stand_ins = {
        name: torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        for name, value in arguments.items()
        if isinstance(value, torch.Tensor)
    }
    try:
        with _Watcher({_identity(tensor): name for name, tensor in stand_ins.items()}) as watcher:
            hook({**arguments, **stand_ins})
    except UnsupportedError:
        raise
    except Exception as error:
        raise UnsupportedError(f"its pre_hook needs the arguments' memory ({error})") from None
    cleared: set[str] = watcher.cleared
    return cleared
