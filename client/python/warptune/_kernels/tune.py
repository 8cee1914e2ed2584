"""`tune_kernel`: from a source and arrays to a spec, its search, and its launch."""

import functools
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
from .arguments import arguments_of
from .draft import Draft
from .spec import use_spec, word_of
from .tuned import TunedKernel

Formula = int | str


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


def _space_of(parameters: Mapping[str, Iterable[Any]]) -> dict[str, list[str]]:
    if not isinstance(parameters, Mapping):
        raise InvalidArgumentError("the parameters must have names; give a dict of each macro's values")
    for name, values in parameters.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InvalidArgumentError(f"the parameter {name} has no list of values; write [{values!r}]")
    return {name: list(dict.fromkeys(map(word_of, values))) for name, values in parameters.items()}


def _search(client: Client, draft: Draft, options: TuneOptions, line: str) -> TunedKernel:
    answer = functools.partial(
        _reference.answer, function=draft.function, adapt=draft.adapted, with_twins=draft.with_twins
    )
    try:
        (result,) = client._tune(line, options, answer)._wait_or_cancel()
    except FailedPreconditionError as error:
        if advice := draft.advice_on(str(error)):
            raise FailedPreconditionError("\n".join([str(error), *advice])) from None
        raise
    space = draft.keys["parameters"]
    return TunedKernel(client, f"{line} objective={options.objective}", result, space, draft.fixed_numbers())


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
            a dict itself, of arrays or expressions, or a dict with another `kernel`, its `grid` and its `block`.
            Without it, most configurations must agree.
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
    keys |= {
        "name": re.sub(r"[^\w.-]", "_", name or kernel.partition("<")[0], flags=re.ASCII),
        "kernel": kernel,
        "grid": grid,
        "block": block,
        "ignore": _listed(ignore),
        "parameters": _space_of(parameters),
    }
    keys |= {key: [Path(each).absolute() for each in _listed(keys.get(key))] for key in ("include", "headers")}
    keys["options"] = [
        f"-I{Path(each[2:].strip()).absolute()}" if each.startswith("-I") else each
        for each in _listed(keys.get("options"))
    ]

    client, options = client or Client(), TuneOptions(budget, strategy, trials, seed, objective, fresh)
    with tempfile.TemporaryDirectory(prefix="warptune-") as folder:
        draft = Draft(Path(folder), keys, arguments_of(arguments), sizes or {}, reference)
        draft.add_source(source)
        draft.settle_types(client, are_outputs_named=bool(outputs or inout))
        draft.settle_outputs(_listed(outputs), _listed(inout), {"rtol": rtol, "atol": atol})
        draft.add_data()
        tuned = use_spec(
            keys, draft.folder / "spec.toml", draft.sizes, functools.partial(_search, client, draft, options)
        )
    if draft.proves_little():
        warnings.warn(
            f"every array that {kernel} reads is constant, so a wrong configuration could pass; tune it on real data",
            stacklevel=2,
        )
    if wrong := [row for row in tuned.trials if row["failure"] in ("wrong", "crash", "timeout")]:
        warnings.warn(
            f"{len(wrong)} of the {len(tuned.trials)} configurations of {kernel} are faulty, as its trials show. "
            f"The first: {wrong[0]['reason']}",
            stacklevel=2,
        )
    return tuned
