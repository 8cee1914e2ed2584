"""Finds the tensors that a table of pointers leads to."""

import gc
from collections.abc import Mapping

import torch

from .unsupported import UnsupportedError


def _live_tensors(device: torch.device) -> list[torch.Tensor]:
    """Whoever took a tensor's address must keep the tensor, or its memory could be used again."""
    # isinstance would ask each object for its class, and some modules answer that with a warning or an import.
    found = [each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter)]
    return [each.detach() for each in found if each.device == device and torch._C._has_storage(each) and each.numel()]


def _tensor_at(address: int, tensors: list[torch.Tensor]) -> torch.Tensor | None:
    if starting := [each for each in tensors if each.data_ptr() == address]:
        return max(starting, key=torch.Tensor.numel)
    for tensor in tensors:
        storage, size = tensor.untyped_storage(), tensor.element_size()
        if 0 <= (offset := address - storage.data_ptr()) < storage.nbytes() and offset % size == 0:
            return tensor.as_strided([(storage.nbytes() - offset) // size], [1], offset // size)
    return None


def targets_of(tables: Mapping[str, torch.Tensor]) -> dict[str, list[torch.Tensor | None]]:
    """For each entry of each table, the tensor that starts there, or else the rest of the memory that holds it."""
    tensors = _live_tensors(next(iter(tables.values())).device) if tables else []
    targets = {}
    for name, table in tables.items():
        if table.dtype not in (torch.int64, torch.uint64) or not table.is_contiguous():
            raise UnsupportedError(f"it makes pointers of {name}, which is no contiguous tensor of 64-bit integers")
        addresses = table.flatten().tolist()
        targets[name] = [_tensor_at(address, tensors) for address in addresses]
        if any(address and target is None for address, target in zip(addresses, targets[name], strict=True)):
            raise UnsupportedError(f"{name} points to memory that no PyTorch tensor holds")
    return targets
