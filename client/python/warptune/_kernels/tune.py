"""`tune_kernel`: from a source and arrays to a spec, its search, and its launch."""

import functools
import inspect
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import _reference
from .._client import Client, TuneOptions
from .._errors import FailedPreconditionError, InvalidArgumentError
from .._fingerprint import fingerprint
from .arguments import RESERVED_SIZES, Argument, arguments_of, check_names, with_fields
from .signature import ParameterType, parameter_types
from .spec import use_spec, word_of
from .tuned import TunedKernel

Formula = int | str
Reference = Callable[..., Any] | Mapping[str, Any]

_FORMULAS = "grid", "block", "cluster", "shared", "constraints", "defines", "flops"


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


def _renamed(formulas: Any, names: Iterable[str]) -> Any:
    """With an underscore after these names."""
    if isinstance(formulas, Mapping):
        return {key: _renamed(each, names) for key, each in formulas.items()}
    if isinstance(formulas, list | tuple):
        return [_renamed(each, names) for each in formulas]
    for name in names if isinstance(formulas, str) else ():
        formulas = re.sub(rf"\b{name}\b", f"{name}_", formulas)
    return formulas


class _Draft:
    """A spec in the making, in a folder of its own."""

    def __init__(self, folder: Path, keys: dict[str, Any], arguments: list[Argument], sizes: Mapping[str, Any]) -> None:
        self.folder, self.keys, self._arguments = folder, keys, arguments
        self.by_name = {each.name: each for each in with_fields(arguments)}
        self.tensors = {name: each for name, each in self.by_name.items() if each.is_tensor}
        self.sizes = {name: size for each in self.by_name.values() for name, size in each.sizes().items()} | dict(sizes)
        keys["sizes"] = list(self.sizes)
        keys |= {key: _renamed(keys.get(key), self.by_name.keys() & set(RESERVED_SIZES)) for key in _FORMULAS}
        self._writable: list[str] = []

    def add_source(self, source: str | os.PathLike[str]) -> None:
        if isinstance(source, str) and any(sign in source for sign in ("\n", "{", "#include")):
            self.keys["source"] = f"{self.keys['name']}.cu"
            (self.folder / self.keys["source"]).write_text(source, "utf-8")
            self.keys["include"].append(Path.cwd())
        elif not os.path.isfile(source):
            raise InvalidArgumentError(f"there is no file {os.fspath(source)}; give a kernel's source, or its path")
        else:
            self.keys["source"] = Path(source).absolute()

    def settle_types(self, client: Client, must_find_outputs: bool) -> None:
        declared = [ParameterType()] * len(self._arguments)
        passed = [each for each in self._arguments if not each.keys.get("symbol")]
        is_needed = must_find_outputs or any(each.is_untyped for each in passed)
        if is_needed or not (self.keys.get("cutlass") or self.keys.get("compiler") == "nvcc"):  # nvcc takes long.
            try:
                declared = parameter_types(client, self.keys, self.sizes, self.folder)
            except FailedPreconditionError:
                if is_needed:
                    raise
            else:
                if len(declared) != len(passed):
                    raise InvalidArgumentError(
                        f"{self.keys['kernel']} takes {len(declared)} arguments, and {len(passed)} are given"
                    )
        for argument, each in zip(passed, declared, strict=False):
            argument.settle_type(each)
            self._writable += [argument.name] if each.is_writable and argument.is_tensor else []
        for argument in self.by_name.values():
            argument.settle_type(ParameterType())

    def adapted(self, offered: dict[str, Any]) -> dict[str, Any]:
        """A case's arguments, as the reference gets them."""
        numbers = {name: each.number for name, each in self.by_name.items() if each.number is not None}
        return (
            numbers
            | offered
            | {name: each.like_given(offered[name]) for name, each in self.tensors.items() if name in offered}
        )

    def outputs_of(self, reference: Reference | None) -> list[str]:
        """For a caller who has named none."""
        if not callable(reference):
            return list(reference) if isinstance(reference, Mapping) else self._writable
        if any(each.array is None for each in self.tensors.values()):
            raise InvalidArgumentError(
                "the reference cannot be tried before every tensor has data; name the outputs in outputs="
            )
        offered = self.adapted(
            self.sizes | {name: _reference.to_numpy(each.array).copy() for name, each in self.tensors.items()}
        )
        returned = reference(**{name: offered[name] for name in _reference.names_taken(reference, offered)})
        return list(_reference.by_output(returned, () if isinstance(returned, Mapping) else self._writable))

    def add_reference(self, reference: Reference | None, outputs: list[str], inout: list[str]) -> None:
        import numpy

        if callable(reference):
            (self.folder / "reference.py").write_text(fingerprint(reference), "utf-8")
            self.keys["reference"] = "reference.py:function"
            inout = [*inout, *(name for name in inspect.signature(reference).parameters if name in outputs)]
        for name, values in reference.items() if isinstance(reference, Mapping) else ():
            check_names("reference", [name], self.tensors)
            self.tensors[name].keys["reference"] = values if isinstance(values, str) else f"{name}.expected.npy"
            if not isinstance(values, str):
                numpy.save(self.folder / f"{name}.expected.npy", _reference.to_numpy(values), allow_pickle=False)
        for name in (*inout, *outputs):
            self.tensors[name].keys.setdefault("access", "inout" if name in inout else "out")

    def finish(self, reference: Reference | None) -> None:
        # Expected values hold for their own inputs alone, which then belong to the revision.
        has_values = isinstance(reference, Mapping) and not all(isinstance(each, str) for each in reference.values())
        self.keys["arguments"] = [
            each.in_spec(self.folder, "data" if has_values else "sample") for each in self._arguments
        ]


def tune_kernel(
    source: str | os.PathLike[str],
    kernel: str,
    *,
    arguments: Mapping[str, Any],
    parameters: Mapping[str, Iterable[Any]],
    grid: Formula | Sequence[Formula],
    block: Formula | Sequence[Formula],
    reference: Callable[..., Any] | Mapping[str, Any] | None = None,
    outputs: Sequence[str] = (),
    inout: Sequence[str] = (),
    ignore: Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    sizes: Mapping[str, int | str] | None = None,
    name: str | None = None,
    budget: float | None = None,
    strategy: str | None = None,
    trials: int | None = None,
    seed: int = 0,
    objective: str = "time",
    fresh: bool = False,
    client: Client | None = None,
    **keys: Any,
) -> TunedKernel:
    """Searches a CUDA kernel's configurations on copies of its arguments, and returns the fastest that is right.

    Args:
        source: The text of the source, or its path.
        kernel: The `__global__` function, with any template arguments.
        arguments: In the kernel's order. Each is a NumPy, PyTorch or CuPy array, a number, or a dict of the keys that
            a spec's argument has, with an array as its `data`.
        parameters: The macros to tune, and their values.
        grid: A formula or up to three, like `block`. They can use the parameters and the integer arguments.
        reference: A function that takes arguments by name, and returns a dict of what the kernel must write. Or such
            a dict itself, of arrays or expressions. Without it, most configurations must agree.
        outputs: The arrays that the kernel writes whole. By default, those that the reference gives.
        inout: The outputs whose contents before the launch matter. Those that the reference takes count as such. With
            neither a reference nor `outputs`, so does every array that the kernel does not take as const.
        ignore: Outputs that are not compared, since they rightly depend on the configuration.
        rtol: With `atol`, how far an element may be off. By default they suit its type.
        sizes: Further names for formulas.
        name: The NAME in its problem line, `custom kernel=NAME`. By default, the kernel's.
        budget: This and the next five are as for `Client.tune`.
        client: By default, one as `Client()` gives.
        **keys: Other keys of a spec, such as `constraints`, `shared`, `cluster`, `defines` and `options`.
    """
    if not (reference is None or callable(reference) or isinstance(reference, Mapping)):
        raise InvalidArgumentError("reference= must be a function of the kernel's arguments, or a dict of its outputs")
    if unusable := [
        key for key, values in parameters.items() if isinstance(values, str) or not isinstance(values, Iterable)
    ]:
        raise InvalidArgumentError(
            f"the parameter {unusable[0]} has no list of values; write [{parameters[unusable[0]]!r}]"
        )
    client, outputs, inout, ignore = client or Client(), _listed(outputs), _listed(inout), _listed(ignore)
    keys |= {
        "name": re.sub(r"[^\w.-]", "_", name or kernel.partition("<")[0], flags=re.ASCII),
        "kernel": kernel,
        "grid": grid,
        "block": block,
    }
    keys |= {
        "ignore": ignore,
        "parameters": {key: list(dict.fromkeys(map(word_of, values))) for key, values in parameters.items()},
    }
    keys |= {key: [Path(each).absolute() for each in _listed(keys.get(key))] for key in ("include", "headers")}
    keys["options"] = [
        f"-I{Path(each[2:].strip()).absolute()}" if each.startswith("-I") else each
        for each in _listed(keys.get("options"))
    ]

    with tempfile.TemporaryDirectory(prefix="warptune-") as folder:
        draft = _Draft(Path(folder), keys, arguments_of(arguments), sizes or {})
        draft.add_source(source)
        outputs += [name for name, each in draft.tensors.items() if each.keys.get("access", "in") != "in"]
        draft.settle_types(client, must_find_outputs=not (outputs or inout or isinstance(reference, Mapping)))
        if not outputs and (reference is not None or not inout):
            outputs = draft.outputs_of(reference)
            inout += outputs if reference is None else []
        for option, names in {"outputs": outputs, "inout": inout, "ignore": ignore}.items():
            check_names(
                option if names is not outputs or reference is None else "the reference or outputs",
                names,
                draft.tensors,
            )
        draft.add_reference(reference, outputs, [*inout, *ignore])
        for each in (each for each in draft.tensors.values() if each.keys.get("access", "in") != "in"):
            each.keys = {
                key: value for key, value in {"rtol": rtol, "atol": atol}.items() if value is not None
            } | each.keys
        draft.finish(reference)

        def search(line: str) -> TunedKernel:
            options = TuneOptions(budget, strategy, trials, seed, objective, fresh)
            answer = functools.partial(_reference.answer, function=reference, adapt=draft.adapted)  # type: ignore[arg-type]
            try:
                (result,) = client._tune(line, options, answer)._wait_or_cancel()
            except FailedPreconditionError as error:
                whole = [name for name, each in draft.tensors.items() if each.keys.get("access") == "out"]
                if not whole or not re.search(r"unwritten|is nan", str(error)):
                    raise
                raise FailedPreconditionError(
                    f"{error}\nIf the kernel reads an output, or writes only part of it, pass inout={whole}."
                ) from None
            fixed = {name: each.number for name, each in draft.by_name.items() if each.is_fixed}
            return TunedKernel(client, f"{line} objective={objective}", result, list(parameters), fixed)

        tuned = use_spec(keys, draft.folder / "spec.toml", draft.sizes, search)
    if wrong := [row for row in tuned.trials if row["failure"] in ("wrong", "crash", "timeout")]:
        warnings.warn(
            f"{len(wrong)} of the {len(tuned.trials)} configurations of {kernel} are faulty, as its trials show. "
            f"The first: {wrong[0]['reason']}",
            stacklevel=2,
        )
    return tuned
