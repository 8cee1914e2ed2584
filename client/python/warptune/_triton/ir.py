"""Which of a Triton kernel's pointers it may read through, and which it may write through, and how it rounds."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from .._dtypes import format_of
from .unsupported import UnsupportedError

_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_POINTER = re.compile(r"!tt\.(ptr|tensordesc)")
POINTED_TO = "[]"

_TF32_RTOL = 0.01
_TF32_PRODUCT = re.compile(
    r"(tt\.dot .*inputPrecision = tf32\b[^:]*|ttng\.(warp_group_dot|tc_gen5_mma) [^{:]*(\{.*?\})? )"
    r": (tensor|!ttg\.memdesc)<[\dx]*xf32\b"
)
_MOVE = re.compile(r"\s*(%\S+ = )?ttg\.(convert_layout|local_(alloc|store|load|dealloc)|memdesc_\w+) ")
_STORE = re.compile(r"\s*(tt\.(descriptor_)?store|ttng\.async_tma_copy_local_to_global) ")
_READS = {
    "tt.load",
    "tt.descriptor_load",
    "tt.descriptor_gather",
    "ttg.async_copy_global_to_local",
    "ttng.async_tma_copy_global_to_local",
}
_WRITES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter", "ttng.async_tma_copy_local_to_global"}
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
    "ttg.convert_layout",
    "ttng.reinterpret_tensor_descriptor",
    "arith.select",
}


class Accesses(NamedTuple):
    """The names of the arguments that are read and written. Where the IR leaves doubt, an argument is in both.

    A name with POINTED_TO at its end stands for the memory that the argument's elements point to.
    """

    read: set[str]
    written: set[str]
    rounding: float = 0.0
    """The relative tolerance that the coarsest rounding of an intermediate value calls for."""


class _Scope(NamedTuple):
    """The body of a loop or a branch."""

    indentation: int
    results: list[str]
    carried: list[str]


def _results_in(text: str) -> list[str]:
    """`%a:2` defines `%a#0` and `%a#1`."""
    groups = re.findall(r"(%[\w.$-]+)(?::(\d+))?", text)
    return [f"{name}#{n}" if count else name for name, count in groups for n in range(int(count or 1))]


def _with_unique_names(ir: str) -> str:
    """Regions side by side may each define a value of the same name. This numbers the definitions."""
    definitions: Counter[str] = Counter()

    def rename(value: re.Match[str]) -> str:
        before, after = value.string[: value.start()], value.string[value.end() :]
        is_result = value.string.lstrip().startswith("%") and " = " not in before
        definitions[value[0]] += is_result or after.startswith((":", " = "))
        return f"{value[0]}${definitions[value[0]]}"

    lines = re.sub(r'"[^"\n]*"', lambda text: text[0].replace("%", ""), ir).splitlines()
    return "\n".join(re.sub(r"%[\w.$-]+", rename, line) for line in lines)


def _narrowed_operands_in(ir: str) -> list[str]:
    """The types of the narrowed values that it computes with. One that is only stored affects no other output."""
    copies: defaultdict[str, set[str]] = defaultdict(set)  # In other layouts, or in shared memory.
    operands: set[str] = set()
    for line in ir.splitlines():
        if _MOVE.match(line):
            ends = _VALUE.findall(line)[:2]
            for end in ends:
                copies[end].update(ends)
        elif not _STORE.match(line):
            operands.update(_VALUE.findall(line.partition(" = ")[2] if line.lstrip().startswith("%") else line))
    narrowed = re.findall(r"(%[\w.$-]+) = arith\.truncf .* to (?:tensor<[\dx]*x)?(b?f16)", ir)
    return [kind for value, kind in narrowed if _with_sources([value], copies) & operands]


def _rounding_of(ir: str) -> float:
    found = [0.0]
    if _TF32_PRODUCT.search(ir):
        found.append(_TF32_RTOL)
    found += [format_of(kind).rtol for kind in _narrowed_operands_in(ir)]
    # An atomic sum is rounded at every step, in any order.
    found += [4 * format_of(kind).rtol for kind in re.findall(r"tt\.atomic_rmw fadd.*!tt\.ptr<(b?f16)>", ir)]
    return max(found)


def _with_sources(values: Iterable[str], sources: Mapping[str, set[str]]) -> set[str]:
    found = set(values)
    waiting = list(found)
    while waiting:
        fresh = sources.get(waiting.pop(), set()) - found
        found |= fresh
        waiting += fresh
    return found


def _accesses_in(ir: str, names: list[str]) -> Accesses:
    sources: defaultdict[str, set[str]] = defaultdict(set)  # The values that each may be derived from.
    read: set[str] = set()
    written: set[str] = set()
    parameters: list[str] = []
    loaded_from: dict[str, str] = {}
    made_of_integer: dict[str, str] = {}  # The pointers that are.
    scopes: list[_Scope] = []  # The scopes around the current line.
    captured: list[str] = []  # What the partitions of a warp specialization take as their parameters.

    def pass_on(values: list[str], targets: list[str]) -> None:
        for n, target in enumerate(targets):
            sources[target].update(values[n : n + 1] if len(values) == len(targets) else values)

    for line in ir.splitlines():
        indentation, line = len(line) - len(line.lstrip()), line.strip()
        results, _, operation = line.partition(" = ") if line.startswith("%") else ("", "", line)
        name, used = operation.split(" ")[0].strip('"').split('"')[0].split("(")[0], _VALUE.findall(operation)
        defined = _results_in(results)
        if not line.startswith(("}", "^")):
            scopes = [scope for scope in scopes if scope.indentation < indentation]
        if name == "tt.func" and " public " in operation:
            parameters = used
        elif line.startswith("^"):
            if scopes and scopes[-1].indentation == indentation:  # The body of a while loop.
                pass_on(scopes[-1].results, used)
        elif name == "scf.condition":
            pass_on(used[1:], scopes[-1].results)
        elif name == "scf.yield":
            pass_on(used, scopes[-1].carried or scopes[-1].results)
        elif name.startswith("scf."):
            # The carried values stand in parentheses, after a loop's counter.
            pairs = re.findall(f"({_VALUE.pattern}) = ({_VALUE.pattern})", operation.partition("(")[2])
            scopes.append(_Scope(indentation, defined, [inner for inner, _ in pairs]))
            pass_on([outer for _, outer in pairs], scopes[-1].carried)
            if name == "scf.for":
                pass_on(scopes[-1].carried, defined)
        elif name == "ttng.tensormap_create":
            sources[used[0]].add(used[1])
        elif name == "ttg.warp_specialize":
            captured = used
        elif re.fullmatch(r"partition\d+", name):
            pass_on(captured, used)
        elif name in _READS | _WRITES:
            (read if name in _READS else written).update(used[:1])
            loaded_from |= dict.fromkeys(defined, used[0])
        elif name == "tt.int_to_ptr":
            made_of_integer |= dict.fromkeys(defined, used[0])
        elif name in _PASSES_ON:
            for target in defined:
                sources[target].update(used)
        elif _POINTER.search(operation) and name != "ttng.tensormap_fenceproxy_acquire":
            read.update(used)
            written.update(used)

    def arguments_behind(values: Iterable[str]) -> set[str]:
        found = _with_sources(values, sources)
        is_understood = len(parameters) == len(names)
        arguments = {name for n, name in enumerate(names) if name and (not is_understood or parameters[n] in found)}
        for pointer in found & made_of_integer.keys():
            places = [
                loaded_from[each] for each in _with_sources([made_of_integer[pointer]], sources) if each in loaded_from
            ]
            if not places or not is_understood or _with_sources(places, sources) & made_of_integer.keys():
                raise UnsupportedError("it makes pointers of integers that come from no table among its arguments")
            arguments |= {name + POINTED_TO for name in arguments_behind(places)}
        return arguments

    return Accesses(arguments_behind(read), arguments_behind(written), _rounding_of(ir))


def accesses_of(kernels: Iterable[tuple[str, list[str], Collection[str]]]) -> Accesses:
    """Those of all configurations. Each has its IR, its parameters' names, and those that it clears first."""
    accesses = Accesses(set(), set())
    for ir, names, cleared in kernels:
        own = _accesses_in(_with_unique_names(ir), names)
        read, written = own.read.difference(cleared), own.written.union(cleared)
        accesses = Accesses(accesses.read | read, accesses.written | written, max(accesses.rounding, own.rounding))
    return accesses
