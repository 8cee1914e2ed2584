"""The tensors of a Triton call, as copies to launch on in this process and as buffers for the server."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from .._dtypes import find_format
from .._errors import InvalidArgumentError
from . import values
from .builds import copy_of, is_descriptor, tensor_of
from .ir import POINTED_TO, Accesses
from .tables import targets_of
from .unsupported import UnsupportedError

_MOST_BUFFERS = 128
_ALIGNMENT = 16  # Triton specializes a kernel on whether each pointer is a multiple of this.


@dataclasses.dataclass(frozen=True)
class Checks:
    """What the decorator was told about a kernel's outputs."""

    reference: Callable[..., Any] | None
    tolerances: dict[str, float]
    ignore: Collection[str]
    reset_to_zero: Sequence[str]
    restore_value: Sequence[str]


def _span(tensor: torch.Tensor) -> int:
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


def _bytes_at(tensor: torch.Tensor, address: int, size: int) -> torch.Tensor:
    storage = tensor.untyped_storage()
    empty = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return empty.set_(storage, address - storage.data_ptr(), (size,)) if size else empty


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


@dataclasses.dataclass(eq=False)
class _Region:
    """Memory that one tensor spans, or several that overlap."""

    start: int
    end: int
    tensors: dict[str, torch.Tensor]

    @property
    def first(self) -> torch.Tensor:
        return next(iter(self.tensors.values()))

    @property
    def size(self) -> int:
        return self.end - self.start

    def filled(self, byte: int) -> torch.Tensor:
        return torch.full((self.size,), byte, dtype=torch.uint8, device=self.first.device)

    def contents(self) -> torch.Tensor:
        """The region's bytes. Never write to them: they are the caller's own if one storage holds them all."""
        storage = self.first.untyped_storage()
        if storage.data_ptr() <= self.start and self.end <= storage.data_ptr() + storage.nbytes():
            return _bytes_at(self.first, self.start, self.size)
        copy = self.filled(0)
        for tensor in self.tensors.values():
            size = _span(tensor)
            copy[max(0, tensor.data_ptr() - self.start) :][:size] = _bytes_at(tensor, tensor.data_ptr(), size)
        return copy

    def view(self, contents: torch.Tensor, name: str) -> torch.Tensor:
        tensor = self.tensors[name]
        offset = (contents.storage_offset() + tensor.data_ptr() - self.start) // tensor.element_size()
        return tensor.new_empty(0).set_(contents.untyped_storage(), offset, tensor.shape, tensor.stride())


class Memory:
    """The data that configurations are checked on. It never writes to the caller's tensors.

    Attributes:
        inputs: The tensors that the kernel may read.
        compared: The outputs that are checked.
        expected: What the reference gives for each of those. Empty if there is none.
        has_added_signs: An input had only zeros, and now has values of both signs.
    """

    def __init__(
        self,
        arguments: Mapping[str, Any],
        accesses: Accesses,
        checks: Checks,
        *,
        may_vary: bool,
        adds_signs: bool = False,
    ) -> None:
        """With `may_vary`, nearly constant floats become random ones. With `adds_signs`, zeros get both signs."""
        self._descriptors = {name: value for name, value in arguments.items() if is_descriptor(value)}
        self._arguments = {name: tensor_of(value) for name, value in arguments.items()}
        self._tables = self._add_targets_of_tables(accesses)
        self._accesses = accesses = accesses._replace(
            read=self._spelled_out(accesses.read), written=self._spelled_out(accesses.written)
        )
        ignore, restore = (
            self._spelled_out({*names, *(name + POINTED_TO for name in names)})
            for names in (checks.ignore, checks.restore_value)
        )
        self._checks = checks = dataclasses.replace(checks, ignore=ignore, restore_value=sorted(restore))
        tensors = {name: value.detach() for name, value in self._arguments.items() if isinstance(value, torch.Tensor)}
        self._regions: list[_Region] = []
        for name, tensor in sorted(tensors.items(), key=lambda item: item[1].data_ptr()):
            start = tensor.data_ptr()
            if not self._regions or start >= self._regions[-1].end:
                self._regions.append(_Region(start - start % _ALIGNMENT, start, {}))
            self._regions[-1].tensors[name] = tensor
            self._regions[-1].end = max(self._regions[-1].end, start + _span(tensor))
        self._region_of = {name: region for region in self._regions for name in region.tensors}

        self.inputs = [name for name in tensors if name in accesses.read and name not in checks.reset_to_zero]
        self._outputs = [name for name in tensors if name in accesses.written]
        self._kept = accesses.read | {*checks.restore_value, *checks.reset_to_zero}
        ignored = [_layout(tensors[name]) for name in self._outputs if name in checks.ignore]
        self.compared = [name for name in self._outputs if _layout(tensors[name]) not in ignored]
        varied = [name for name in self.inputs if may_vary and self._should_vary(name)]
        self.has_added_signs = adds_signs and any(values.has_no_sign(tensors[name]) for name in varied)
        self._first_states = {region: self._first_state(region, varied, adds_signs) for region in self._regions}
        self.expected = self._run_reference(checks.reference) if checks.reference else {}
        self.compared = list(self.expected) or self.compared

    def _add_targets_of_tables(self, accesses: Accesses) -> dict[str, list[str | None]]:
        """They become arguments too. It returns their names, by table."""
        names = sorted(
            name.removesuffix(POINTED_TO) for name in accesses.read | accesses.written if name.endswith(POINTED_TO)
        )
        if written := [name for name in names if name in accesses.written]:
            raise UnsupportedError(f"it writes {written[0]}, which holds its pointers")
        found = targets_of(
            {name: self._arguments[name] for name in names if isinstance(self._arguments[name], torch.Tensor)}
        )
        tables: dict[str, list[str | None]] = {table: [] for table in found}
        for table, targets in found.items():
            for position, target in enumerate(targets):
                name = f"{table}_{position}"
                while name in self._arguments:
                    name += "_"
                self._arguments[name] = target
                tables[table].append(None if target is None else name)
        return tables

    def _spelled_out(self, names: Collection[str]) -> set[str]:
        """With the targets of a table in place of the name that stands for them all."""
        targets = {
            target for table, own in self._tables.items() if table + POINTED_TO in names for target in own if target
        }
        return targets | {name for name in names if not name.endswith(POINTED_TO)}

    def _should_vary(self, name: str) -> bool:
        neighbours, reference = self._region_of[name].tensors, self._checks.reference
        if len({tensor.dtype for tensor in neighbours.values()}) > 1:
            return False
        if name in self._outputs:
            # The kernel may rely on a running sum that starts at zero, unless the reference reads it too.
            is_read = reference is not None and name in inspect.signature(reference).parameters
            return is_read and values.is_degenerate(neighbours[name])
        # In a vote, a NaN would count against the configurations that read it.
        return values.is_degenerate(neighbours[name]) or (reference is None and values.has_nans(neighbours[name]))

    def _first_state(self, region: _Region, varied: list[str], adds_signs: bool) -> torch.Tensor:
        contents = region.contents()
        if region.tensors.keys() & {*varied, *self._checks.reset_to_zero}:
            contents = contents.clone()
            for name in region.tensors:
                if name in varied:
                    values.vary(region.view(contents, name), seed=varied.index(name), adds_signs=adds_signs)
            for name in region.tensors.keys() & set(self._checks.reset_to_zero):
                region.view(contents, name).zero_()
        return contents

    def _is_written(self, region: _Region) -> bool:
        return bool(region.tensors.keys() & set(self._outputs))

    def _is_poisoned(self, region: _Region) -> bool:
        """A region that is only written starts as poison, so that old contents cannot pass for a result."""
        return self._is_written(region) and not region.tensors.keys() & self._kept

    def _start_of(self, region: _Region) -> torch.Tensor:
        return region.filled(values.POISON) if self._is_poisoned(region) else self._first_states[region].clone()

    def _run_reference(self, reference: Callable[..., Any]) -> dict[str, torch.Tensor]:
        if not self.compared:
            raise InvalidArgumentError("the kernel writes no tensor that is not ignored, so reference= checks nothing")
        wanted = inspect.signature(reference).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
        targets = {target for own in self._tables.values() for target in own}
        taken = [name for name in self._arguments if name not in targets and (takes_all or name in wanted)]
        needed = {each for name in taken for each in self._tables.get(name, [name])}
        copies = dict(self._arguments)
        for region in self._regions:
            if names := region.tensors.keys() & needed:
                copy = self._first_states[region].clone()
                copies |= {name: region.view(copy, name) for name in names}
        lists = {table: [target and copies[target] for target in own] for table, own in self._tables.items()}
        given = self._by_output(reference(**{name: lists.get(name, copies[name]) for name in taken}))
        if not (isinstance(given, Mapping) and given.keys() <= set(self._outputs) and given.keys() & self.compared):
            raise InvalidArgumentError(
                f"the kernel may write {', '.join(self.compared)}; let reference return a dictionary of those"
            )
        expected = {}
        for name in filter(given.__contains__, self.compared):
            output, value = self._arguments[name], torch.as_tensor(given[name]).detach()
            if value.numel() != output.numel():
                raise InvalidArgumentError(f"{name} has {output.numel()} elements, but reference gave {value.numel()}")
            expected[name] = value.to(output.device, output.dtype).reshape(output.shape)
        return expected

    def _by_output(self, given: Any) -> Any:
        """What a reference has returned, by the tensors' names. For a table, it returns a list."""
        tables = [table for table, targets in self._tables.items() if set(targets) & set(self.compared)]
        if isinstance(given, torch.Tensor) and len(self.compared) == 1:
            return {self.compared[0]: given}
        if isinstance(given, list | tuple) and len(tables) == 1:
            given = {tables[0]: given}
        if not isinstance(given, Mapping):
            return given
        by_name = {name: value for name, value in given.items() if name not in tables}
        for table in filter(given.__contains__, tables):
            if len(given[table]) != len(self._tables[table]):
                raise InvalidArgumentError(
                    f"{table} has {len(self._tables[table])} pointers, but reference gave {len(given[table])} tensors"
                )
            by_name |= {name: value for name, value in zip(self._tables[table], given[table], strict=True) if name}
        return by_name

    def advice_on_mismatch(self) -> str:
        if self._checks.reference:
            return "If they differ from the reference only by rounding, raise rtol= or atol=."
        return (
            f"The outputs compared were {', '.join(self.compared)}. If one rightly depends on the configuration, as "
            "partial sums and scratch do, name it in ignore=[...], or pass check=False. To decide which is right, "
            "give reference=."
        )

    def advice_on_unwritten(self) -> str:
        """Advice to append to an error message. It is empty if no compared output starts as poison."""
        names = [name for name in self.compared if self._is_poisoned(self._region_of[name])]
        if not names:
            return ""
        return f"\nIf the kernel is meant to leave part of an output as it was, name that in restore_value={names}."

    def is_output(self, name: str) -> bool:
        return name in self._outputs

    def value_of(self, name: str) -> Any:
        """An argument as it is before a launch, not to be written."""
        region = self._region_of.get(name)
        return region.view(self._first_states[region], name) if region else self._arguments[name]

    def copies(self) -> dict[str, torch.Tensor]:
        """The tensors for one launch in this process."""
        copies: dict[str, torch.Tensor] = {}
        for region in self._regions:
            contents = self._start_of(region) if self._is_written(region) else self._first_states[region]
            copies |= {name: region.view(contents, name) for name in region.tensors}
        return copies

    def as_arguments(self, copies: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        """The kernel's own arguments for `copies`, with descriptors and tables that lead to them."""
        targets = {target for own in self._tables.values() for target in own}
        arguments = {name: tensor for name, tensor in copies.items() if name not in targets}
        for table, own in self._tables.items():
            arguments[table] = (
                copies[table]
                .new_tensor([copies[name].data_ptr() if name else 0 for name in own])
                .view_as(copies[table])
            )
        return arguments | {name: copy_of(each, copies[name]) for name, each in self._descriptors.items()}

    def informative(self, outputs: Mapping[str, torch.Tensor]) -> set[str]:
        """Those of the compared outputs whose values can tell configurations apart."""
        return {
            name
            for name in self.compared
            if values.is_informative(
                outputs[name],
                None if self._is_poisoned(self._region_of[name]) else self.value_of(name),
                bool(self.inputs),
            )
        }

    def tolerances(self, name: str) -> dict[str, float]:
        """An output is no more precise than the coarsest rounding on the way to it."""
        dtype, rounding = self._arguments[name].dtype, self._accesses.rounding
        is_coarser = dtype.is_floating_point and rounding > values.default_rtol(dtype)
        return ({"rtol": rounding} if is_coarser else {}) | self._checks.tolerances

    def argument(self, name: str) -> dict[str, Any]:
        """The API's Kernel.Argument for a tensor."""
        region = self._region_of[name]
        return {"buffer": next(iter(region.tensors)), "byte_offset": region.tensors[name].data_ptr() - region.start}

    def clear(self, name: str) -> dict[str, Any]:
        """The API's Kernel.Call.Zeroing for a tensor."""
        tensor = self._arguments[name]
        if _span(tensor) != tensor.nbytes:
            raise UnsupportedError(f"its pre_hook clears {name}, which has gaps")
        return {"start": self.argument(name), "bytes": tensor.nbytes}

    def _pointers_in(self, region: _Region) -> dict[int, dict[str, Any]]:
        return {
            self.argument(table)["byte_offset"] + 8 * position: self.argument(target)
            for table in region.tensors.keys() & self._tables.keys()
            for position, target in enumerate(self._tables[table])
            if target
        }

    def _compared_in(self, region: _Region) -> list[str]:
        """The server compares a region whole, as elements of one type."""
        compared = [name for name in self.compared if name in region.tensors]
        layouts = [_layout(region.tensors[name]) for name in compared]
        others = [n for n, tensor in region.tensors.items() if n in self._outputs and _layout(tensor) not in layouts]
        if compared and others:
            raise UnsupportedError(f"{compared[0]} is compared and {others[0]} is not, but they overlap in memory")
        return compared

    def _expected_contents(self, region: _Region, names: list[str]) -> torch.Tensor:
        output, value = region.tensors[names[0]], self.expected[names[0]]
        if len(names) == 1 and output.nbytes == region.size and output.is_contiguous():
            value = value.contiguous()
            return _bytes_at(value, value.data_ptr(), value.nbytes)
        contents = self._start_of(region)
        for name in names:
            target = region.view(contents, name)
            values.without_repeats(target).copy_(values.without_repeats(self.expected[name], like=target))
        return contents

    def sizes_to_send(self) -> dict[str, int]:
        """The size in bytes of each buffer whose contents the server needs."""
        return {
            next(iter(region.tensors)): region.size
            for region in self._regions
            if not self._is_poisoned(region) or region.tensors.keys() & self.expected.keys()
        }

    def describe(self, send: Callable[[torch.Tensor], dict[str, Any]]) -> list[dict[str, Any]]:
        """The API's Kernel.Buffers. `send` turns a tensor of bytes into a Kernel.Data."""
        if len(self._regions) > _MOST_BUFFERS:
            raise UnsupportedError(f"it reaches more than {_MOST_BUFFERS} tensors")
        buffers = []
        for region, compared in [(region, self._compared_in(region)) for region in self._regions]:
            dtype, *other_types = {region.tensors[name].dtype for name in compared or region.tensors}
            kind = None if other_types or region.size % dtype.itemsize else find_format(dtype)
            buffer: dict[str, Any] = {
                "name": next(iter(region.tensors)),
                "dtype": f"DATA_TYPE_{kind.name.upper() if kind else 'U8'}",
                "shape": [str(region.size // (dtype.itemsize if kind else 1))],
            }
            if self._is_poisoned(region):
                is_whole = compared and region.size == region.first.nbytes
                buffer["access"] = "ACCESS_OUT" if is_whole else "ACCESS_PARTIAL"
            else:
                buffer["access"] = "ACCESS_INOUT" if self._is_written(region) else "ACCESS_IN"
                buffer["data"] = send(self._first_states[region])
            if compared:
                buffer |= self.tolerances(compared[0]) if kind else {}
                if self.expected:
                    buffer["expected"] = send(self._expected_contents(region, compared))
            elif self._is_written(region):
                buffer["is_unchecked"] = True
            if pointers := self._pointers_in(region):
                if self._is_written(region):
                    raise UnsupportedError(f"the table {buffer['name']} overlaps an output in memory")
                buffer["pointers"] = pointers
            buffers.append(buffer)
        return buffers
