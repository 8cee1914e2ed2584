"""Which of a Triton kernel's pointers it may read through, and which it may write through, and how it rounds."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_VALUE = re.compile(r"%[\w.$-]+")
_POINTER = re.compile(r"!tt\.(ptr|tensordesc)")
_TF32_RTOL = 0.01
_HALF_RTOL = {"f16": 0.004, "bf16": 0.02}
_READS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
_WRITES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter"}
_PASSES_ON = {
    "tt.addptr",
    "tt.splat",
    "tt.broadcast",
    "tt.expand_dims",
    "tt.reshape",
    "tt.trans",
    "tt.bitcast",
    "tt.advance",
    "tt.make_tensor_ptr",
    "tt.make_tensor_descriptor",
    "arith.select",
}


class Accesses(NamedTuple):
    """Names of arguments. Where the IR leaves doubt, an argument is in both."""

    read: set[str]
    written: set[str]
    rounding: float = 0.0
    """The relative tolerance that the coarsest rounding of an intermediate value calls for."""


def _rounding_of(ttir: str) -> float:
    found = [0.0]
    if re.search(r"tt\.dot .*inputPrecision = tf32\b[^:]*: tensor<[\dx]*xf32>", ttir):
        found.append(_TF32_RTOL)
    # A value that is narrowed only to be stored affects no other output.
    stores = re.compile(r"\s*tt\.(descriptor_)?store ")
    uses = Counter(value for line in ttir.splitlines() if not stores.match(line) for value in _VALUE.findall(line))
    for value, kind in re.findall(r"(%[\w.$-]+) = arith\.truncf .* to (?:tensor<[\dx]*x)?(b?f16)", ttir):
        if uses[value] > 1:
            found.append(_HALF_RTOL[kind])
    # An atomic sum is rounded at every step, in any order.
    found += [4 * _HALF_RTOL[kind] for kind in re.findall(r"tt\.atomic_rmw fadd.*!tt\.ptr<(b?f16)>", ttir)]
    return max(found)


def _add_accesses(ttir: str, names: list[str], accesses: Accesses) -> None:
    sources: defaultdict[str, set[str]] = defaultdict(set)  # The values that each may be derived from.
    read: set[str] = set()
    written: set[str] = set()
    parameters: list[str] = []
    carried: list[tuple[int, list[str]]] = []  # Each open region's indentation, and the values that it yields to.
    for line in ttir.splitlines():
        indentation, line = len(line) - len(line.lstrip()), line.strip()
        results, _, operation = line.partition(" = ") if line.startswith("%") else ("", "", line)
        name, used, defined = (
            operation.split(" ")[0].strip('"').split('"')[0],
            _VALUE.findall(operation),
            _VALUE.findall(results),
        )
        if not line.startswith(("}", "^")):
            carried = [region for region in carried if region[0] < indentation]
        if name == "tt.func" and " public " in operation:
            parameters = used
        elif line.startswith("^") and carried:  # A loop's second region.
            carried[-1][1].extend(used)
            for value in used:
                sources[value].update(carried[-1][1])
        elif name in ("scf.yield", "scf.condition"):
            for target in carried[-1][1] if carried else ():
                sources[target].update(used)
        elif name.startswith("scf."):
            pairs = re.findall(r"(%[\w.$-]+) = (%[\w.$-]+)", operation.partition("(")[2])  # Not the loop's counter.
            carried.append((indentation, defined + [inner for inner, _ in pairs]))
            for target in carried[-1][1]:
                sources[target].update(outer for _, outer in pairs)
        elif name in _READS | _WRITES:
            (read if name in _READS else written).update(used[:1])
        elif name in _PASSES_ON:
            for target in defined:
                sources[target].update(used)
        elif _POINTER.search(operation):
            read.update(used)
            written.update(used)

    for values, found in ((read, accesses.read), (written, accesses.written)):
        waiting = list(values)
        while waiting:
            fresh = sources[waiting.pop()] - values
            values |= fresh
            waiting += fresh
        is_understood = len(parameters) == len(names)
        found.update(name for n, name in enumerate(names) if not is_understood or parameters[n] in values)


def accesses_of(kernels: Iterable[tuple[str, Iterable[str]]]) -> Accesses:
    """Takes each configuration's TTIR, and the names of its parameters."""
    accesses = Accesses(set(), set())
    for ttir, names in kernels:
        _add_accesses(ttir, list(names), accesses)
        accesses = accesses._replace(rounding=max(accesses.rounding, _rounding_of(ttir)))
    return accesses
