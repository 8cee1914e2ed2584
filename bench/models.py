#!/usr/bin/env python3
"""Times stock models with the backend "warptune" against torch.compile, and prints Markdown.

Each model is timed in a CUDA graph and without one. A ratio is torch.compile's time over the backend's, so above 1
favours warptune. An error is the distance from the same model in f32 without tf32, relative to its norm. The models
compile at once, in a process each, and take turns on the GPU. None is timed while another compiles. Exit status 1 if
one fails, or if the backend's error is clearly larger than torch.compile's.
"""

import argparse
import contextlib
import copy
import dataclasses
import fcntl
import functools
import importlib.util
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from unittest import mock

import torch
from filelock import FileLock
from model_scenarios import SCENARIOS, Scenario, built, step
from torch import nn

import warptune.torch
from warptune._torch.backend import choosing, graph_pass

ROUNDS, ROUND_MS = 21, 20
MOST_ERROR_RATIO = 1.25
TRACED_LENGTH = 37
HEADER = (
    "| model | torch.compile, ms | backend, ms | ratio | ratio without a graph | torch.compile's error "
    "| backend's error | tuning, s |\n|---|" + "--:|" * 7
)


@dataclass(frozen=True)
class Outcome:
    milliseconds: dict[str, float]
    errors: dict[str, float]
    tuning_seconds: float
    report: str

    def ratios(self) -> list[float]:
        return [
            self.milliseconds[f"inductor{how}"] / self.milliseconds[f"warptune{how}"] for how in (" in a graph", "")
        ]

    def is_wrong(self) -> bool:
        return not self.errors["warptune"] <= MOST_ERROR_RATIO * self.errors["inductor"] + 1e-5


def exact_result(scenario: Scenario, model: nn.Module, inputs: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    wide = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return step(scenario, copy.deepcopy(model).float(), wide, False)


def error_of(found: Sequence[torch.Tensor], exact: Sequence[torch.Tensor]) -> float:
    distances = torch.stack([(a.float() - b).norm() for a, b in zip(found, exact, strict=True)])
    return float(distances.norm() / torch.stack([each.norm() for each in exact]).norm())


def in_graph(run: Callable[[], Any]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        run()
    return graph.replay


def milliseconds(run: Callable[[], Any], repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3 / repeats


def times_of(runs: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Medians of rounds in which the runs take turns, in a new order each time and after one call to warm up."""
    repeats = {name: max(1, round(ROUND_MS / milliseconds(run, 2))) for name, run in runs.items()}
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for seed in range(ROUNDS):
        for name in random.Random(seed).sample([*runs], len(runs)):
            runs[name]()
            samples[name].append(milliseconds(runs[name], repeats[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def compiled(
    scenario: Scenario, model: nn.Module, inputs: dict[str, torch.Tensor], name: str, gpu: FileLock, **options: Any
) -> Any:
    """The model's first run has the GPU to itself, since Inductor and cuDNN time their kernels then."""
    turn, is_first_run = contextlib.ExitStack(), True

    def backend(module: Any, examples: Sequence[Any]) -> Callable[..., Any]:
        run = torch._dynamo.lookup_backend(name)(module, examples, **options)

        def run_in_turn(*arguments: Any) -> Any:
            if is_first_run:
                turn.enter_context(gpu)
            return run(*arguments)

        return run_in_turn

    fast = torch.compile(model, backend=backend)
    if scenario.is_dynamic:
        inputs = {"input_ids": inputs["input_ids"][:, :TRACED_LENGTH].clone()}
        torch._dynamo.maybe_mark_dynamic(inputs["input_ids"], 1)
    with turn, torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
        step(scenario, fast, inputs, scenario.autocast)
        torch.cuda.synchronize()
    is_first_run = False
    return fast


def measure(scenario: Scenario, gpu: FileLock, host: IO[str], budget: float | None) -> Outcome:
    """The processes share the lock of `host` while they compile, since a busy host slows the steps without a graph."""
    fcntl.flock(host, fcntl.LOCK_SH)
    torch.manual_seed(0)
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    model, inputs = built(scenario, "cuda")
    torch.backends.cudnn.benchmark = True
    seconds = []

    def choose_in_turn(*arguments: Any) -> Any:
        with gpu:
            start, chosen = time.monotonic(), choosing.choose(*arguments)
        seconds.append(time.monotonic() - start)
        return chosen

    with mock.patch.object(graph_pass, "choose", choose_in_turn):
        options = {} if budget is None else {"budget": budget}
        models = {"warptune": compiled(scenario, model, inputs, "warptune", gpu, options=options)}
    models["inductor"] = compiled(scenario, model, inputs, "inductor", gpu)
    runs = {name: functools.partial(step, scenario, each, inputs, scenario.autocast) for name, each in models.items()}
    fcntl.flock(host, fcntl.LOCK_UN)
    fcntl.flock(host, fcntl.LOCK_EX)
    with gpu, torch.compiler.set_stance("fail_on_recompile"):
        exact = exact_result(scenario, model, inputs)
        errors = {name: error_of(run(), exact) for name, run in runs.items()}
        graphs = {f"{name} in a graph": in_graph(run) for name, run in runs.items()}
        return Outcome(times_of(runs | graphs), errors, sum(seconds), str(warptune.torch.report()))


def in_a_process(name: str, options: Sequence[str]) -> Outcome | None:
    done = subprocess.run([sys.executable, __file__, name, *options], stdout=subprocess.PIPE, text=True)
    return None if done.returncode else Outcome(**json.loads(done.stdout.splitlines()[-1]))


def table_row(name: str, outcome: Outcome | None) -> str:
    if outcome is None:
        return f"| {name} **failed** |{' |' * 7}"
    cells = [f"{outcome.milliseconds[f'{each} in a graph']:.3f}" for each in ("inductor", "warptune")]
    cells += [f"{ratio:.2f}" for ratio in outcome.ratios()]
    cells += [*(f"{outcome.errors[each]:.1e}" for each in ("inductor", "warptune")), f"{outcome.tuning_seconds:.0f}"]
    return f"| {name}{' **wrong**' if outcome.is_wrong() else ''} | {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"of {', '.join(SCENARIOS)}; by default, all there are packages for"
    )
    parser.add_argument("--jobs", type=int, default=len(SCENARIOS), metavar="N", help="how many models to hold at once")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="the backend's budget for each model")
    parser.add_argument("--report", action="store_true", help="also print warptune's report on each model")
    parser.add_argument(
        "--lock", metavar="FILE", help="measure one model here, in turns with this file's other holders"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in SCENARIOS]:
        parser.error(f"there is no model {unknown[0]!r}; choose from {', '.join(SCENARIOS)}")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; run this on a machine that has one")
    if arguments.lock:
        gpu = FileLock(arguments.lock, thread_local=False)  # A backward pass runs in a thread of its own.
        with Path(f"{arguments.lock}.host").open("w") as host:
            measured = measure(SCENARIOS[arguments.models[0]], gpu, host, arguments.budget)
        print(json.dumps(dataclasses.asdict(measured)))
        return 0

    names = arguments.models or [name for name, each in SCENARIOS.items() if importlib.util.find_spec(each.package)]
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n\n{HEADER}")
    outcomes = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        options = [f"--lock={folder}/gpu", *([] if arguments.budget is None else [f"--budget={arguments.budget}"])]
        for name, outcome in zip(names, pool.map(in_a_process, names, [options] * len(names)), strict=True):
            print(table_row(name, outcome), flush=True)
            if outcome and arguments.report:
                print(f"{name}\n{outcome.report}", file=sys.stderr)
            outcomes += [outcome] if outcome else []
    means = [statistics.geometric_mean(each) for each in zip(*(outcome.ratios() for outcome in outcomes), strict=True)]
    print(f"| geometric mean | | | {' | '.join(f'{mean:.2f}' for mean in means)} | | | |")
    return int(len(outcomes) < len(names) or any(outcome.is_wrong() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
