"""Runs Inductor with a pass over each forward and backward graph."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.graph import GraphLowering
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.utils._python_dispatch import _disable_current_modes

from ..._errors import InvalidArgumentError
from ..report import COMPILED
from .answers import Answers
from .choosing import choose
from .finding import Found
from .grouped import take_grouped
from .narrowing import Narrowing
from .record import Record, key_of
from .rewriting import rewrite

_HOOK = "post_grad_custom_post_pass"  # It comes after Inductor's own patterns, so it sees what Inductor would run.
_SHARES = {"inference": 1, "forward": 0.4, "backward": 1}  # Of the budget that is left.

# Inductor's options that the pass cannot keep to, and why.
_CONFLICTS = {
    "cpp_wrapper": "its launches are called from Python",
    "fx_wrapper": "its launches are called from Python",
    "emulate_precision_casts": "its epilogues round only once",
}


@contextlib.contextmanager
def _outside_the_trace() -> Iterator[None]:
    """Here tensors are real, and no mode of the compiler's or the program's sees them."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), torch.no_grad():
        yield


def _spell_out_factors(module: Any) -> None:
    """Writes `add(x, y, alpha=a)` as `x + y * a`. Inductor 2.11 drops `a` when it merges such a sum with a product."""
    add, graph = torch.ops.aten.add.Tensor, module.graph
    for node in graph.find_nodes(op="call_function", target=add):
        x, y = node.args
        value = y.meta.get("val") if isinstance(y, torch.fx.Node) else None
        if "alpha" not in node.kwargs or not isinstance(value, torch.Tensor):
            continue
        if value.dtype == node.meta["val"].dtype != torch.bool:  # Otherwise it is not merged.
            with graph.inserting_before(node):
                scaled = graph.call_function(torch.ops.aten.mul.Tensor, (y, node.kwargs["alpha"]))
            scaled.meta["val"] = torch.empty_like(value)
            node.args, node.kwargs = (x, scaled), {}
    module.recompile()


class _Pass(CustomGraphPass):  # type: ignore[misc]
    def __init__(self, record: Record, answers: Answers, earlier: Any) -> None:
        """`earlier` is the program's own pass, if it has one."""
        self._record, self._answers, self._earlier = record, answers, earlier
        self._stage, self._rows = "inference", []  # type: ignore[var-annotated]

    def __deepcopy__(self, memo: Any) -> "_Pass":
        return self  # Inductor copies its options.

    def uuid(self) -> Any:
        if self._earlier is None:
            return self._record.token
        of_earlier = self._earlier.uuid() if isinstance(self._earlier, CustomGraphPass) else None
        return of_earlier and (self._record.token, of_earlier)

    def compile_stage(self, module: Any, inputs: Sequence[Any], **options: Any) -> Any:
        """Compiles the forward or the backward graph. The pass is then called for it and for each graph inside it."""
        self._stage = (
            "backward" if options.get("is_backward") else "inference" if options.get("is_inference") else "forward"
        )
        self._rows = []
        for each in module.modules():
            if isinstance(each, torch.fx.GraphModule):
                _spell_out_factors(each)
        return compile_fx_inner(module, inputs, **options)

    def __call__(self, graph: Any) -> None:
        if self._earlier is not None:
            self._earlier(graph)
        stable_topological_sort(graph)
        is_inference = self._stage == "inference"
        prefers_channels_last = GraphLowering.decide_layout_opt(graph.owning_module, is_inference=is_inference)
        with _outside_the_trace():
            narrowing = Narrowing(graph)
            if narrowing.products and self._answers.has_server(narrowing.products[0].meta["val"].device):
                narrowing.apply()
            grouped_rows = take_grouped(graph, self._answers, _SHARES[self._stage] / 2)
            found = Found(graph, prefers_channels_last)
            chosen, rows = choose(found, self._answers, _SHARES[self._stage])
        found.settle(chosen)
        rows = [*grouped_rows, *rows]
        if any(row.warptune_us for row in rows):
            torch.cuda.empty_cache()  # The races' graphs had memory pools of their own.
        rewrite(graph, chosen)
        self._rows += rows
        self._record.rows[self._stage] = self._rows
        self._record.save()


def compile_with_pass(module: Any, inputs: Sequence[Any], patches: Mapping[str, Any], budget: float) -> Any:
    """Compiles like Inductor with these options, and tunes for at most `budget` seconds."""
    for option, reason in _CONFLICTS.items():
        if patches.get(option, getattr(config, option)):
            raise InvalidArgumentError(f"the backend warptune does not take {option}, since {reason}; turn it off")
    if not patches.get("use_post_grad_passes", getattr(config, "use_post_grad_passes", True)):
        raise InvalidArgumentError(
            'the backend warptune is a pass that needs use_post_grad_passes; leave out mode="lite"'
        )
    key, answers = key_of(module, patches), Answers(budget)
    with _outside_the_trace():
        record = Record(key, answers)
    COMPILED[key] = record.rows
    graph_pass = _Pass(record, answers, patches.get(_HOOK, getattr(config, _HOOK)))
    return compile_fx(module, inputs, graph_pass.compile_stage, {**patches, _HOOK: graph_pass})
