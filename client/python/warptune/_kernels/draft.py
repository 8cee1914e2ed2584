"""Makes a spec of a source, its arguments and a reference."""

import inspect
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import _reference
from .._client import Client
from .._errors import FailedPreconditionError, InvalidArgumentError
from .._fingerprint import fingerprint
from .arguments import RESERVED_SIZES, Argument, check_distinct, check_names, with_fields
from .signature import ParameterType, parameter_types
from .spec import renamed, value_of

_FORMULAS = "grid", "block", "cluster", "shared", "constraints", "defines", "flops"
_LAYOUT = "shape", "strides", "type"


class Draft:
    """A spec in the making, in a folder of its own. Its methods are called in their order here.

    Attributes:
        keys: The spec's.
        function: The reference, if it is a function.
    """

    def __init__(
        self, folder: Path, keys: dict[str, Any], arguments: list[Argument], sizes: Mapping[str, Any], reference: Any
    ) -> None:
        self.folder, self.keys, self._arguments, self._given_sizes = folder, keys, arguments, sizes
        check_distinct([each.name for each in with_fields(arguments)])
        if taken := [name for name in RESERVED_SIZES if name in sizes]:
            raise InvalidArgumentError(f"{taken[0]} has another meaning in a spec; call that size {taken[0]}_")
        self._by_name = {each.name: each for each in with_fields(arguments)}
        self._tensors = {name: each for name, each in self._by_name.items() if each.is_tensor}
        self._reserved = [name for name in RESERVED_SIZES if f"{name}_" in self.sizes and name in self._by_name]
        keys |= {key: renamed(keys.get(key), self._reserved) for key in _FORMULAS}
        self._writable: list[str] = []
        self._varied: list[str] = []

        self.function: Any = reference if callable(reference) else None
        self._expected: dict[str, Any] = {}
        if isinstance(reference, Mapping) and "kernel" in reference and "kernel" not in self._tensors:
            keys["reference"] = self._reference_kernel(dict(reference))
        elif isinstance(reference, Mapping):
            self._expected = {name: each for name, each in reference.items() if each is not None}
            check_names("reference", self._expected, self._tensors)
            if not self._expected:
                raise InvalidArgumentError("the reference gives no output; give it one, or leave it out")

    @property
    def sizes(self) -> dict[str, Any]:
        sizes = [item for each in self._by_name.values() for item in each.sizes().items()]
        check_distinct([name for name, _ in sizes] + list(self._given_sizes))
        return dict(sizes) | dict(self._given_sizes)

    def _reference_kernel(self, call: dict[str, Any]) -> dict[str, Any]:
        if "source" in call:
            call["source"] = self._file_of(call["source"], "warptune_reference.cu")
        return call | {key: renamed(call[key], self._reserved) for key in _FORMULAS if key in call}

    def _file_of(self, source: str | os.PathLike[str], name: str) -> str | Path:
        if isinstance(source, str) and any(sign in source for sign in ("\n", "{", "#include")):
            (self.folder / name).write_text(source, "utf-8")
            self.keys["include"] = list(dict.fromkeys([*self.keys["include"], Path.cwd()]))
            return name
        if not os.path.isfile(source):
            raise InvalidArgumentError(f"there is no file {os.fspath(source)}; give a kernel's source, or its path")
        return Path(source).absolute()

    def add_source(self, source: str | os.PathLike[str]) -> None:
        self.keys["source"] = self._file_of(source, f"{self.keys['name']}.text.cu")  # The text may include NAME.cu.

    def settle_types(self, client: Client, are_outputs_named: bool) -> None:
        passed = [each for each in self._arguments if not each.keys.get("symbol")]
        declared = [ParameterType()] * len(passed)
        knows_outputs = are_outputs_named or self._expected or any(each.is_output for each in self._tensors.values())
        is_needed = not knows_outputs or any(each.is_untyped for each in passed)
        if is_needed or not (self.keys.get("cutlass") or self.keys.get("compiler") == "nvcc"):  # nvcc takes long.
            try:
                declared = parameter_types(client, self.keys | {"sizes": list(self.sizes)}, self.sizes, self.folder)
            except FailedPreconditionError:
                if is_needed:
                    raise
        if len(declared) != len(passed):
            raise InvalidArgumentError(
                f"{self.keys['kernel']} takes {len(declared)} arguments, and {len(passed)} are given"
            )
        for argument, each in zip(passed, declared, strict=True):
            argument.settle_type(each)
            self._writable += [argument.name] if each.is_writable and argument.is_tensor else []
        for argument in self._by_name.values():
            argument.settle_type(ParameterType())
        self.keys["sizes"] = list(self.sizes)

    def settle_outputs(self, outputs: list[str], inout: list[str], tolerances: Mapping[str, float | None]) -> None:
        ignore, read_by_reference = self.keys["ignore"], self._read_by_reference()
        for option, names in {"outputs": outputs, "inout": inout, "ignore": ignore}.items():
            check_names(option, names, self._tensors)
        outputs = [*outputs, *self._expected, *(name for name, each in self._tensors.items() if each.is_output)]
        if self.function is not None and not outputs:
            outputs = self._outputs_of_function([name for name in inout or self._writable if name not in ignore])
        elif not (outputs or inout):
            inout = self._writable
        if not (outputs or inout or ignore):
            raise InvalidArgumentError("none of the kernel's arrays is known to be an output; name one in outputs=")
        # A function that takes any name does not thereby read the outputs.
        named = read_by_reference if self.function is None else inspect.signature(self.function).parameters
        read = {*inout, *ignore, *named}
        for name in (*outputs, *inout, *ignore):
            defaults = {"access": "inout" if name in read else "out", **tolerances}
            tensor = self._tensors[name]
            tensor.keys = {key: value for key, value in defaults.items() if value is not None} | tensor.keys

    def _outputs_of_function(self, candidates: list[str]) -> list[str]:
        """Calls it once. A lone array that it returns must be for the only candidate."""
        arrays = {name: each.array for name, each in self._tensors.items() if each.array is not None}
        if any(name not in arrays for name in self._read_by_reference()):
            raise InvalidArgumentError(
                "the reference takes a tensor that has no data yet; name the outputs in outputs="
            )
        copies = {name: _reference.to_numpy(arrays[name]).copy() for name in self._read_by_reference()}
        offered = self.adapted(self._first_values() | self.sizes | copies)
        returned = self.function(**{name: offered[name] for name in self._taken()})
        given = _reference.by_output(returned, () if isinstance(returned, Mapping) else candidates)
        outputs = [name for name, each in given.items() if each is not None]
        check_names("the reference", outputs, self._tensors)
        return outputs

    def _first_values(self) -> dict[str, Any]:
        """Those of the parameters that a tensor's shape, strides or type depends on."""
        layouts = " ".join(str(each.keys.get(key)) for each in self._tensors.values() for key in _LAYOUT)
        used = set(re.findall(r"\w+", layouts))
        return {name: value_of(words[0]) for name, words in self.keys["parameters"].items() if name in used}

    def _taken(self) -> list[str]:
        numbers = [name for name, each in self._by_name.items() if each.number is not None]
        offered = dict.fromkeys([*self._tensors, *numbers, *self.sizes, *self._first_values()])
        return _reference.names_taken(self.function, offered)

    def _read_by_reference(self) -> list[str]:
        texts = " ".join(each for each in self._expected.values() if isinstance(each, str))
        names = self._taken() if self.function is not None else re.findall(r"\w+", texts)
        return [name for name in self._tensors if name in names]

    def add_data(self) -> None:
        import numpy

        if self.function is not None:
            (self.folder / "reference.py").write_text(fingerprint(self.function), "utf-8")
            self.keys["reference"] = "reference.py:function"
        arrays = {name: _reference.to_numpy(each) for name, each in self._expected.items() if not isinstance(each, str)}
        if len(arrays) == len(self._expected):
            _reference.refuse_nan(arrays.values())
        for name, each in self._expected.items():
            self._tensors[name].keys["reference"] = f"{name}-expected.npy" if name in arrays else each
        for name, each in arrays.items():
            # A file with no axes would pass for one of any shape.
            numpy.save(self.folder / self._tensors[name].keys["reference"], numpy.atleast_1d(each), allow_pickle=False)
        for tensor in self._tensors.values():
            tensor.load_values()
        if not arrays:
            self._vary_constant_inputs()
        # Expected values hold for their own inputs alone, and what passes on constant data must not be served for other
        # data. In both cases the inputs belong to the revision.
        data_key = "data" if arrays or self.proves_little() else "sample"
        self.keys["arguments"] = [each.in_spec(self.folder, data_key, self._reserved) for each in self._arguments]

    def _vary_constant_inputs(self) -> None:
        """Integers may be indices, and an output may be a running sum, so those stay."""
        names = list(self._tensors)
        for name in names if self.function is None else self.with_twins(self._read_by_reference()):
            tensor, twins = self._tensors[name], self.with_twins([name])
            if not tensor.is_constant or any(self._tensors[twin].is_output for twin in twins):
                continue
            if tensor.values.dtype.kind == "f" and abs(tensor.values.flat[0]) != float("inf"):
                tensor.vary(seed=min(map(names.index, twins)))
                self._varied.append(name)

    def proves_little(self) -> bool:
        """Whether all its data is constant. A lone output, as of a kernel that reads nothing, does not count."""
        read = [each for each in self._tensors.values() if each.values is not None and each.values.size > 1]
        is_generated = any(each.array is None and not each.is_output for each in self._tensors.values())
        has_inputs = len(read) > 1 or not all(each.is_output for each in read)
        return has_inputs and not is_generated and all(each.is_constant for each in read)

    def with_twins(self, names: list[str]) -> list[str]:
        """With every other argument that was given the same array."""
        arrays = {id(each.array) for name, each in self._tensors.items() if name in names and each.array is not None}
        return names + [name for name, each in self._tensors.items() if id(each.array) in arrays and name not in names]

    def adapted(self, offered: dict[str, Any]) -> dict[str, Any]:
        """A case's arguments, as the reference gets them."""
        numbers = {name: each.number for name, each in self._by_name.items() if each.number is not None}
        arrays = {name: each.like_given(offered[name]) for name, each in self._tensors.items() if name in offered}
        return numbers | offered | arrays

    def fixed_numbers(self) -> dict[str, Any]:
        return {name: each.number for name, each in self._by_name.items() if each.is_fixed}

    def advice_on(self, failure: str) -> list[str]:
        advice = []
        whole = [name for name, each in self._tensors.items() if each.keys.get("access") == "out"]
        if whole and re.search(r"unwritten|is nan", failure):
            advice.append(f"If the kernel reads an output, or writes only part of it, pass inout={whole}.")
        if self._varied and re.search(r"are wrong", failure):
            advice.append(
                f"The search replaced the constant {', '.join(self._varied)} by random values. To keep a constant, "
                "pass dict(shape=..., fill=VALUE)."
            )
        return advice
