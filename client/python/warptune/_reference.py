"""Calls a spec's Python function on one case. core/spec/files/making_cases.cc asks, through the files of a folder."""

import inspect
import json
import runpy
import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from ._dtypes import FORMATS
from ._errors import Error, InvalidArgumentError


def to_numpy(array: Any) -> Any:
    """A copy or a view on the host. The floats that NumPy lacks become f32."""
    import numpy

    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        is_lacking = array.is_floating_point() and array.dtype not in (torch.float16, torch.float32, torch.float64)
        return (array.float() if is_lacking else array).numpy(force=True)
    on_host = numpy.asarray(array.get() if cupy and isinstance(array, cupy.ndarray) else array)
    return (
        on_host.astype("f4") if "float" in on_host.dtype.name and on_host.dtype.type.__module__ != "numpy" else on_host
    )


def names_taken(function: Callable[..., Any], offered: Collection[str]) -> list[str]:
    """Those of the offered arguments that a reference takes. Raises if it needs another."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise InvalidArgumentError("the reference does not say which arguments it takes; call it in a lambda") from None
    for each in parameters:
        if (
            each.default is each.empty
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
            and each.name not in offered
        ):
            raise InvalidArgumentError(f"the reference takes {each.name}, and can be given only {', '.join(offered)}")
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return [name for name in offered if takes_all or any(each.name == name for each in parameters)]


def by_output(returned: Any, outputs: Collection[str]) -> Mapping[str, Any]:
    """What a reference has returned, by the outputs' names."""
    if not isinstance(returned, Mapping):
        if len(outputs) != 1 or returned is None or isinstance(returned, tuple):
            raise InvalidArgumentError(
                f"let the reference return a dictionary of its outputs, such as dict({next(iter(outputs), 'y')}=...)"
            )
        return dict.fromkeys(outputs, returned)
    if missing := [name for name in outputs if returned.get(name) is None]:
        raise InvalidArgumentError(f"the reference gives no {missing[0]}; let it return that, or list it in ignore")
    return returned


def refuse_nan(expected: Collection[Any]) -> None:
    """Raises if these NumPy arrays have elements, and all of them are NaN."""
    if any(each.size for each in expected) and all((each != each).all() for each in expected):
        raise InvalidArgumentError(
            "the reference gives only NaN, which a wrong configuration could match; use data on which it gives numbers"
        )


def answer(
    folder: Path,
    function: Callable[..., Any],
    adapt: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    with_twins: Callable[[list[str]], list[str]] = list,
) -> None:
    """Writes the function's outputs, and the names of the arguments that the audit may change.

    `adapt` turns the question's arrays and numbers into those that the function may take. `with_twins` adds to some
    arguments' names those that must change along with them.
    """
    import numpy

    question = json.loads((folder / "question.json").read_text())
    offered = question["values"]
    for name, tensor in question["tensors"].items():
        dtype = next(each.long_name for each in FORMATS if each.name == tensor["type"])
        offered[name] = numpy.fromfile(folder / name, dtype).reshape(tensor["shape"])
    offered = adapt(offered)
    taken = names_taken(function, offered)
    returned = by_output(function(**{name: offered[name] for name in taken}), question["outputs"])
    for name, each in returned.items():
        if each is not None and name not in question["written"]:
            raise InvalidArgumentError(f"the reference gives {name}, which is no output; make it one, or leave it out")
    expected = {name: to_numpy(returned[name]) for name in question["outputs"]}
    if question["is_usual_data"]:
        refuse_nan(expected.values())
    for name, each in expected.items():
        numpy.save(folder / f"{name}.npy", each, allow_pickle=False)
    (folder / "taken.txt").write_text(" ".join(with_twins(taken)))


def answer_from_file(folder: Path) -> None:
    """The function's file may import its neighbours."""
    question = json.loads((folder / "question.json").read_text())
    file, name = Path(question["file"]), question["function"]
    sys.path.insert(0, str(file.parent))
    try:
        function = runpy.run_path(str(file)).get(name)
        if not callable(function):
            raise InvalidArgumentError(f"{file} has no function {name!r}; correct the spec's reference")
        answer(folder, function)
    finally:
        sys.path.remove(str(file.parent))


def main() -> int:
    try:
        answer_from_file(Path(sys.argv[1]))
    except Error as error:
        sys.exit(str(error))
    except Exception as error:
        ours = __file__, runpy.__file__, "<frozen runpy>"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename not in ours]
        sys.exit("".join(traceback.format_list(frames) + traceback.format_exception_only(error)))
    return 0
