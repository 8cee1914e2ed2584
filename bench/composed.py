#!/usr/bin/env python3
"""Races a problem of several steps against those steps one after the other, and prints a table as Markdown.

A pair of products meets two tuned launches, libraries allowed. A convolution that gathers and scatters meets PyTorch's
index_select, cuDNN and index_copy_. Both sides run in CUDA graphs over rotating buffers, interleaved.
It needs PyTorch and the warptune package. Exit status 1 if the two sides' results differ.
"""

import argparse
import math
import shlex
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

import warptune

Tensors = dict[str, torch.Tensor]
Words = dict[str, str]
Call = Callable[[Tensors], None]

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "i32": torch.int32, "i64": torch.int64}
ROTATION_BYTES = 150e6
LAUNCHES = 12
ROUNDS = 11
TOLERANCE = 0.02  # Of the output's root mean square.


def tuned(client: warptune.Client, line: str) -> warptune.Launch:
    if client.lookup(line).source == "exact":
        return client.lookup(line)
    client.tune(line).wait()
    return warptune.Client().lookup(line)


def make_tensors(launch: warptune.Launch) -> Tensors:
    tensors = {}
    for each in launch.signature.tensors:
        tensors[each.name] = torch.empty_strided(each.shape, each.strides, dtype=TYPES[each.dtype], device="cuda")
        if each.name.endswith("_index"):
            rows = len(tensors[each.name[0]])
            tensors[each.name].view(-1).copy_(
                torch.randperm(max(rows, math.prod(each.shape)))[: math.prod(each.shape)] % rows
            )
        else:
            tensors[each.name].normal_(std=0.25)
    return tensors


def products_of(operation: str, words: Words) -> tuple[Words, Words]:
    """The keys of a pair's two launches. The second reads the first's output as `up`, `a` or `x`."""
    both = {key: value for key, value in words.items() if key not in ("name", "hidden", "activation", "b2")}
    second_layout = {"b": words.get("b2", "row")}
    if "hidden" not in words:
        return both | second_layout | {"epilogue": "acc"}, both | {"epilogue": words["epilogue"].replace("acc2", "up")}
    first = both | {"n" if operation == "gemm" else "k": words["hidden"], "epilogue": words.get("activation", "acc")}
    if operation == "gemm":
        return first, both | second_layout | {"k": words["hidden"]}
    return first, both | {"c": words["hidden"], "filter": "1", "stride": "1", "pad": "0", "groups": "1"}


def two_launches(client: warptune.Client, operation: str, words: Words) -> Call:
    def launch_for(keys: Words) -> warptune.Launch:
        return tuned(client, shlex.join([operation, *(f"{key}={value}" for key, value in keys.items())]))

    first_keys, second_keys = products_of(operation, words)
    first = launch_for(first_keys)
    source, weights, output = (each.name for each in first.signature.tensors[:3])
    between = make_tensors(first)[output]
    if operation == "conv":
        second_keys["size"] = "x".join(map(str, between.shape[1:-1]))
    second = launch_for(second_keys)

    def call(t: Tensors) -> None:
        later = {weights: t[weights + "2"]}
        steps = (
            [(first, {output: between}), (second, later | {source: between})]
            if "hidden" in words
            else [(first, later | {output: between}), (second, {"up": between})]
        )
        for launch, changed in steps:
            launch(**{each.name: (t | changed)[each.name] for each in launch.signature.tensors})

    return call


def three_steps(words: Words) -> Call:
    geometry = [[int(v) for v in words.get(key, usual).split("x")] for key, usual in (("stride", "1"), ("pad", "0"))]
    convolve = getattr(torch, f"conv{words['size'].count('x') + 1}d")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = "math" in words
    wide_indices: dict[int, torch.Tensor] = {}

    def call(t: Tensors) -> None:
        if id(t) not in wide_indices:  # index_copy_ takes only int64, and making that is not timed.
            wide_indices[id(t)] = t["y_index"].view(-1).long()
        pixels = t["x"].index_select(0, t["x_index"].view(-1)).view(*t["x_index"].shape, -1)
        result = convolve(pixels.movedim(-1, 1), t["w"].movedim(-1, 1), None, *geometry)
        t["y"].index_copy_(0, wide_indices[id(t)], result.movedim(1, -1).flatten(0, -2))

    return call


def race(calls: Sequence[Call], sets: Sequence[Tensors]) -> list[float]:
    """The median time of each, in microseconds."""
    graphs = []
    for call in calls:
        for tensors in sets:
            call(tensors)
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            for n in range(max(LAUNCHES, len(sets))):
                call(sets[n % len(sets)])
    times: list[list[float]] = [[] for _ in calls]
    for turn in range((ROUNDS + 1) * len(calls)):
        which = (turn + turn // len(calls)) % len(calls)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(100_000)
        start.record()
        graphs[which].replay()
        end.record()
        end.synchronize()
        times[which].append(start.elapsed_time(end) * 1e3 / max(LAUNCHES, len(sets)))
    return [statistics.median(each[1:]) for each in times]


def compare(client: warptune.Client, line: str) -> bool:
    operation, *rest = shlex.split(line)
    words = dict(word.split("=", 1) for word in rest)
    launch = tuned(client, line)
    sets = [make_tensors(launch)]
    size = sum(tensor.nbytes for tensor in sets[0].values())
    sets += [make_tensors(launch) for _ in range(math.ceil(ROTATION_BYTES / size))]
    calls: list[Call] = [lambda t: launch(**t)]
    calls.append(three_steps(words) if "gather" in words else two_launches(client, operation, words))

    results = []
    for call in calls:
        output = sets[0][launch.signature.output].zero_()
        call(sets[0])
        results.append(output.float().clone())
    agree = torch.allclose(*results, rtol=TOLERANCE, atol=TOLERANCE * results[1].square().mean().sqrt().item())
    own, steps = race(calls, sets)
    ratio = f"{steps / own:.2f}" if agree else "**results differ**"
    print(f"| {words.get('name', line)} | `{launch.family}` | {own:.1f} | {steps:.1f} | {ratio} |", flush=True)
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, metavar="SUITE", help="pairs.txt or sparse.txt")
    lines = [line for suite in parser.parse_args().suites for line in suite.read_text().splitlines()]
    client = warptune.Client()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| problem | served | µs | step by step µs | ratio |\n|---|---|--:|--:|--:|")
    failed = False
    for line in lines:
        try:
            failed |= bool(line) and not line.startswith("#") and not compare(client, line)
        except (warptune.Error, RuntimeError) as error:
            print(f"{line}: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
