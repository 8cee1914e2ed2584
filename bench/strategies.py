#!/usr/bin/env python3
"""Scores search strategies on recorded spaces, and prints the figures of docs/performance.md as Markdown.

A score is the best time in a space over the best time found. It needs `warptune` on PATH, and the package
`kernel_tuner` for that tuner's strategies, whose names start with `kt:`.
"""

import argparse
import contextlib
import copy
import csv
import gzip
import importlib
import importlib.util
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

KERNEL_TUNER = "kt:"
STRATEGIES = (
    "guided",
    "random",
    "kt:genetic_algorithm",
    "kt:dual_annealing",
    "kt:simulated_annealing",
    "kt:pso",
    "kt:firefly_algorithm",
    "kt:diff_evo",
    "kt:greedy_ils",
    "kt:hybrid_vndx",
    "kt:adaptive_tabu_greywolf",
    "kt:bayes_opt",
)
# The cost by which bayes_opt knows a failure. An error in the cache would reach it as 1e308, and ruin its fit.
FAILED_MS = 1e20
MOST_RESTARTS = 20

Config = tuple[int, ...]


@dataclass(frozen=True)
class Space:
    """Every valid configuration of one kernel. One that failed has no time."""

    file: Path
    parameters: list[str]
    time_ms: dict[Config, float | None]

    @property
    def name(self) -> str:
        return self.file.name.partition(".")[0]

    @property
    def optimum_ms(self) -> float:
        return min(time for time in self.time_ms.values() if time)


@dataclass(frozen=True)
class Search:
    """What one strategy found in one space, with one budget and one seed."""

    space: str
    strategy: str
    trials: int
    seed: int
    score: float
    cpu_seconds: float


def read_space(file: Path) -> Space:
    with gzip.open(file, "rt") if file.suffix == ".gz" else file.open() as text:
        rows = list(csv.DictReader(text))
    parameters = [name for name in rows[0] if name not in ("time_ms", "status")]
    times = {tuple(int(row[name]) for name in parameters): float(row["time_ms"] or 0) or None for row in rows}
    return Space(file, parameters, times)


def cpu_seconds() -> float:
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def best_of_warptune(space: Space, strategy: str, trials: int, seed: int) -> float | None:
    flags = ["--space-file", space.file, "--strategy", strategy, "--trials", trials, "--seed", seed, "--json"]
    done = subprocess.run(["warptune", "tune", *map(str, flags)], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode == 1:  # Every trial failed.
        return None
    done.check_returncode()
    return float(json.loads(done.stdout)["time_us"]) / 1e3


class Simulation:
    """Kernel Tuner's simulation mode on one space.

    tune_kernel takes longer to read a cache and build a space than most searches take. So it is called once, with this
    object as its strategy, and each search reuses the space, runner and options that it passed.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        values = {name: sorted({config[i] for config in space.time_ms}) for i, name in enumerate(space.parameters)}
        cache = {
            ",".join(map(str, config)): dict(zip(values, config, strict=True), time=time or FAILED_MS)
            for config, time in space.time_ms.items()
        }
        header = {"device_name": "recorded", "kernel_name": "kernel", "problem_size": 1, "objective": "time"}
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "cache.json")
            file.write_text(
                json.dumps(header | {"tune_params_keys": list(values), "tune_params": values, "cache": cache})
            )
            importlib.import_module("kernel_tuner").tune_kernel(
                "kernel",
                "__global__ void kernel() {}",
                1,
                [],
                values,
                restrictions=self._restriction(),
                strategy=self,
                cache=str(file),
                simulation_mode=True,
                quiet=True,
            )

    def _restriction(self) -> Any:
        names, times = self._space.parameters, self._space.time_ms

        def has_row(*values: Any) -> bool:
            return (tuple(values[0][name] for name in names) if isinstance(values[0], dict) else values) in times

        return has_row

    def tune(self, searchspace: Any, runner: Any, options: Any) -> list[Any]:
        if set(searchspace.list) != set(self._space.time_ms):
            raise ValueError(f"Kernel Tuner's space differs from {self._space.file}")
        self._searchspace, self._runner, self._options = searchspace, runner, options
        self._no_neighbors = copy.deepcopy(
            {key: value for key, value in vars(searchspace).items() if "neighbor" in key}
        )
        return []

    def best(self, strategy: str, trials: int, seed: int) -> float | None:
        """Only the first visit to a valid configuration uses up a trial. A strategy that ends early starts again."""
        interface = importlib.import_module("kernel_tuner.interface")
        options = interface.Options(self._options)
        vars(options).update(vars(self._options))  # It holds the cache as an attribute.
        options["max_fevals"] = trials
        options["budget"] = interface.util.TuningBudget(None, trials)
        # dual_annealing counts repeated and invalid configurations against max_fevals, so only the budget stops it.
        settings = interface.Options({} if strategy == "dual_annealing" else {"max_fevals": trials})
        options.strategy_options = options["strategy_options"] = settings
        # Random neighbours come from these caches first, which would lead a search to where earlier ones have been.
        vars(self._searchspace).update(copy.deepcopy(self._no_neighbors))
        self._runner.visited_results.clear()
        random.seed(seed)
        importlib.import_module("numpy").random.seed(seed)
        with contextlib.suppress(interface.util.StopCriterionReached):
            for _ in range(MOST_RESTARTS):
                options.budget.raise_exception_if_done()
                interface.strategy_map[strategy].tune(self._searchspace, self._runner, options)
        times = (self._space.time_ms[tuple(map(int, key.split(",")))] for key in self._runner.visited_results)
        return min((time for time in times if time), default=None)


def search(space: Space, wanted: Sequence[tuple[str, int, int]]) -> Iterator[Search]:
    """Runs each (strategy, trials, seed)."""
    simulation = None
    optimum = space.optimum_ms
    for strategy, trials, seed in wanted:
        if strategy.startswith(KERNEL_TUNER):
            simulation = simulation or Simulation(space)
            start = cpu_seconds()
            best = simulation.best(strategy.removeprefix(KERNEL_TUNER), trials, seed)
        else:
            start = cpu_seconds()
            best = best_of_warptune(space, strategy, trials, seed)
        yield Search(space.name, strategy, trials, seed, optimum / best if best else 0, cpu_seconds() - start)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print()


def report(searches: Sequence[Search], budgets: Sequence[int]) -> None:
    scores: dict[tuple[str, str, int], list[float]] = {}
    for one in searches:
        scores.setdefault((one.strategy, one.space, one.trials), []).append(one.score)
    medians = {key: statistics.median(values) for key, values in scores.items()}
    strategies = list(dict.fromkeys(one.strategy for one in searches))
    spaces = list(dict.fromkeys(one.space for one in searches))

    def summary(strategy: str) -> list[str]:
        longest = [one for one in searches if one.strategy == strategy and one.trials == max(budgets)]
        means = (statistics.mean(medians[strategy, space, trials] for space in spaces) for trials in budgets)
        milliseconds = 1e3 * statistics.mean(one.cpu_seconds for one in longest) / max(budgets)
        return [
            f"`{strategy}`",
            str(len(longest) // len(spaces)),
            *(f"{mean:.4f}" for mean in means),
            f"{milliseconds:.2f}",
        ]

    def against_the_rest(space: str, trials: int) -> str:
        own, *others = (medians[strategy, space, trials] for strategy in strategies)
        return f"{own:.4f} ({max(others):.4f})" if others else f"{own:.4f}"

    titles = [f"{trials} trials" for trials in budgets]
    print("The mean over the spaces of the median score:\n")
    print_table(["strategy", "seeds", *titles, "CPU ms a trial"], [summary(strategy) for strategy in strategies])
    print(f"The median score of `{strategies[0]}`, and in brackets the best of the other strategies' medians:\n")
    print_table(["space", *titles], [[space, *(against_the_rest(space, n) for n in budgets)] for space in spaces])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of spaces, as *.csv.gz or *.csv with whole numbers for values")
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES, metavar="NAME[/SEEDS]")
    parser.add_argument("--trials", nargs="+", type=int, default=[50, 100, 400], metavar="N")
    parser.add_argument("--seeds", type=int, default=50, metavar="N")
    parser.add_argument("--log", type=Path, help="a JSON line a search; those that it holds already are not run again")
    arguments = parser.parse_args()
    files = sorted([*arguments.folder.glob("*.csv.gz"), *arguments.folder.glob("*.csv")])
    if not files:
        parser.error(f"{arguments.folder} holds no *.csv.gz or *.csv")
    if arguments.seeds < 1 or min(arguments.trials) < 1:
        parser.error("--seeds and --trials must be at least 1")
    if any(name.startswith(KERNEL_TUNER) for name in arguments.strategies) and not importlib.util.find_spec(
        "kernel_tuner"
    ):
        parser.error("run `pip install kernel_tuner`, or pass `--strategies guided random`")
    warnings.simplefilter("ignore")  # Kernel Tuner's optimizers overflow on the cost that it gives to a failure.

    wanted = [
        (name, trials, seed)
        for name, _, seeds in (strategy.partition("/") for strategy in arguments.strategies)
        for trials in arguments.trials
        for seed in range(int(seeds or arguments.seeds))
    ]
    searches = []
    with arguments.log.open("a+") if arguments.log else tempfile.TemporaryFile("w+") as log:
        log.seek(0)
        logged = [Search(**json.loads(line)) for line in log]
        for space in map(read_space, files):
            print(space.name, file=sys.stderr)
            done = {(one.strategy, one.trials, one.seed): one for one in logged if one.space == space.name}
            for one in search(space, [key for key in wanted if key not in done]):
                print(json.dumps(asdict(one)), file=log, flush=True)
                done[one.strategy, one.trials, one.seed] = one
            searches += [done[key] for key in wanted]
    report(searches, arguments.trials)


if __name__ == "__main__":
    main()
