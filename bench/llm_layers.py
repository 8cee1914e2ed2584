#!/usr/bin/env python3
"""Races quantized linear layers and layers of experts against other projects' kernels, and prints Markdown.

The peers are PyTorch on unpacked weights, cuBLASLt's block-scaled fp8, and Humming (humming-kernels) and DeepGEMM
(sgl-deep-gemm) if they are installed. A ratio is the fastest peer's time over warptune's. Lines with an epilogue,
gradients and lone grouped products are left out. Exit status 1 if a result is not that of the unpacked weights.
"""

import argparse
import functools
import shlex
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from against_pytorch import pattern, rows_of
from llm_peers import Layer, linear_peers, mixture_peers
from llm_weights import random_weight

import warptune
from warptune._torch.timing import race, sets_needed

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
MOST_ERROR, MOST_ERROR_IN_E4M3 = 0.01, 0.1
ROUTINGS = 8
HEADER = "| problem | warptune µs | 16 bits µs | fastest peer | its µs | ratio |\n|---|--:|--:|---|--:|--:|"


class Contest(NamedTuple):
    """The sets of inputs take turns, and each contestant has a layer for each set."""

    inputs: Sequence[tuple[torch.Tensor, ...]]
    layers: dict[str, Sequence[Layer]]


def layers_of(peers: Mapping[str, Callable[..., Layer]], weights: Sequence[Any], inputs: Any) -> dict[str, list[Layer]]:
    """A peer that refuses the sizes is left out, with a note."""
    layers = {}
    for name, make in peers.items():
        try:
            made = [make(*each) for each in weights]
            made[0](*inputs)
            layers[name] = made
        except (AssertionError, RuntimeError, ValueError) as error:
            print(f"{name} is left out: {error!r}", file=sys.stderr)
    return layers


def linear_contest(words: Mapping[str, str], device: str) -> Contest:
    (m, n, k), dtype = (int(words[key]) for key in "mnk"), DTYPES[words["dtype"]]
    weights = [random_weight(words, (n, k), dtype, device) for _ in range(max(2, sets_needed(n * k // 2)))]
    inputs = [(torch.randn(m, k, dtype=dtype, device=device),) for _ in weights]

    def layer(packed: Any, x: torch.Tensor) -> Any:
        return warptune.linear(x, packed, activations=words.get("activations"))

    peers = layers_of(linear_peers(words["packed"], m, k), [(each,) for each in weights], inputs[0])
    return Contest(inputs, {"warptune": [functools.partial(layer, each.for_warptune()) for each in weights], **peers})


def mixture_contest(words: Mapping[str, str], device: str) -> Contest:
    """Some experts are several times as popular as others, and each set has other favourites."""
    tokens, experts, top, hidden, inner = (int(words[key]) for key in ("tokens", "experts", "top", "hidden", "inner"))
    dtype, activations, inputs = DTYPES[words["dtype"]], words.get("activations"), []
    weights = [random_weight(words, (experts, *each), dtype, device) for each in ((2 * inner, hidden), (hidden, inner))]
    for _ in range(ROUTINGS if tokens * top < 4 * experts else 2):
        logits = torch.randn(tokens, experts, device=device) + 0.3 * torch.randn(experts, device=device)
        scores, routes = logits.topk(top)
        inputs.append((torch.randn(tokens, hidden, dtype=dtype, device=device), routes, scores.softmax(1)))
    gate_up, down = (each.for_warptune() for each in weights)

    def layer(x: torch.Tensor, routes: torch.Tensor, shares: torch.Tensor) -> Any:
        return warptune.moe(x, gate_up, down, routes, shares, activations=activations)

    peers = layers_of(mixture_peers(words.get("packed", ""), activations is not None), [weights], inputs[0])
    return Contest(inputs, {name: one * len(inputs) for name, one in {"warptune": [layer], **peers}.items()})


def error_of(contest: Contest) -> float:
    ours, plain = (contest.layers[name][0](*contest.inputs[0]).float() for name in ("warptune", "16 bits"))
    return float((ours - plain).norm() / plain.norm())


def times_of(contest: Contest) -> dict[str, float]:
    def run(layers: Sequence[Layer], turn: int) -> torch.Tensor:
        return layers[turn](*contest.inputs[turn])

    calls, turns = {name: functools.partial(run, each) for name, each in contest.layers.items()}, len(contest.inputs)
    for call in calls.values():
        for turn in range(turns):
            call(turn)
    return race(calls, range(turns), race({"warptune": calls["warptune"]}, range(turns), None)["warptune"])


def words_of(line: str) -> dict[str, str] | None:
    """None if the line is left out."""
    operation, *rest = shlex.split(line)
    words = dict(word.split("=", 1) for word in rest)
    is_linear = operation == "gemm" and "packed" in words and not words.keys() & {"epilogue", "transposed"}
    return words if is_linear or operation == "moe" else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, metavar="SUITE", help="packed.txt or experts.txt, or the like")
    parser.add_argument("--only", type=pattern, default="", metavar="REGEX", help="take only the lines that match")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; run this on a machine that has one")
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    is_right = True
    for suite in arguments.suites:
        print(f"\n### {suite.stem}\n\n{HEADER}")
        ratios = []
        for row in rows_of(suite, arguments.only):
            if not (words := words_of(row.line)):
                continue
            torch.manual_seed(0)
            contest = (mixture_contest if "experts" in words else linear_contest)(words, "cuda")
            with warptune.tuning():
                agrees = error_of(contest) < (MOST_ERROR_IN_E4M3 if "activations" in words else MOST_ERROR)
            times = times_of(contest)
            own, best = times.pop("warptune"), min(times, key=times.__getitem__)
            ratios.append(times[best] / own)
            is_right &= agrees
            cells = f"{own:.1f} | {times['16 bits']:.1f} | {best} | {times[best]:.1f} | {ratios[-1]:.2f}"
            print(f"| {row.name}{'' if agrees else ' **wrong**'} | {cells} |", flush=True)
            del contest
            torch.cuda.empty_cache()
        if ratios:
            print(f"| geometric mean | | | | | {statistics.geometric_mean(ratios):.2f} |")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
