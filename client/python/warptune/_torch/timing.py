"""Times calls as they run in a model: in a CUDA graph, on data that is not in L2, and between other kernels."""

import functools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

Inputs = TypeVar("Inputs")

_ROTATION_L2S = 3  # The buffers of one rotation fill the L2 cache this many times, unless that takes over _MOST_SETS.
_MOST_SETS = 128
_GRAPH_US, _MOST_LAUNCHES = 1000, 40  # A graph repeats a short rotation up to either limit.
_ROUNDS = 11
_HEAD_START_CYCLES = 100_000  # The GPU spins while the host queues a graph.
_LEAST_US = 0.1


def sets_needed(bytes_in_set: int) -> int:
    """How many copies of a call's tensors must take turns, so that each has left the current GPU's L2 by its next."""
    rotation = _ROTATION_L2S * torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return min(_MOST_SETS, math.ceil(rotation / max(1, bytes_in_set)) or 1)


@functools.cache
def _side_stream(device: int) -> Any:
    """The default stream cannot be captured. There is only one other, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


def _graph_of(call: Callable[[Inputs], Any], sets: Sequence[Inputs], launches: int, spacer: Any) -> Any:
    call(sets[0])  # Compiles, loads, and lets cuDNN choose.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    results: dict[int, Any] = {}  # Holding PyTorch's results makes their buffers rotate too.
    graph.capture_begin(capture_error_mode="thread_local")  # Other threads, such as a data loader's, may go on.
    try:
        for launch in range(launches):
            which = launch % len(sets)
            results.pop(which, None)
            spacer.add_(1)
            results[which] = call(sets[which])
    finally:
        graph.capture_end()
    return graph


def race(
    calls: Mapping[str, Callable[[Inputs], Any]], sets: Sequence[Inputs], guess_us: float | None
) -> dict[str, float]:
    """The median time of each call on the current GPU, in microseconds.

    A small kernel runs between launches so that none overlaps the next, and its time is subtracted. Each round starts
    with another call, and the first round only warms up.

    Args:
        calls: Each takes one of the sets.
        sets: Copies of the inputs, which take turns.
        guess_us: About how long a call takes, if that is known. Short calls are repeated more.
    """
    launches = max(len(sets), min(_MOST_LAUNCHES, int(_GRAPH_US / (guess_us or _GRAPH_US))))
    torch.cuda.synchronize()
    with torch.cuda.stream(_side_stream(torch.cuda.current_device())):
        spacer = torch.zeros(4096, device="cuda")
        graphs = [_graph_of(call, sets, launches, spacer) for call in (lambda _: None, *calls.values())]
        samples: list[list[float]] = [[] for _ in graphs]
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for turn in range((_ROUNDS + 1) * len(graphs)):
            which = (turn + turn // len(graphs)) % len(graphs)
            torch.cuda._sleep(_HEAD_START_CYCLES)
            start.record()
            graphs[which].replay()
            end.record()
            end.synchronize()
            samples[which].append(start.elapsed_time(end) * 1e3 / launches)
    of_spacer, *medians = (statistics.median(each[1:]) for each in samples)
    return {name: max(median - of_spacer, _LEAST_US) for name, median in zip(calls, medians, strict=True)}
