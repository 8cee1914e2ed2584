#!/usr/bin/env python3
"""How fast the answers for untuned sizes run, when only powers of two are tuned for m.

It tunes those, looks up other values of m, tunes them too, and then checks and times what the lookups gave. It needs a
GPU, and `warptune` and `warptuned` on PATH. Exit status 1 if an answer is wrong or a problem could not be tuned.
"""

import argparse
import json
import math
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from run import ask, serve, time_of

Record = dict[str, Any]  # As `warptune --json` prints it.


@dataclass(frozen=True)
class Outcome:
    m: int
    answer: Record
    tuned: Record
    answer_us: float | None  # None if it failed the check.
    default_us: float | None

    @property
    def tuned_us(self) -> float:
        return float(self.tuned["own"]["timing"]["median_us"])


def other_sizes(largest: int, count: int, seed: int) -> list[int]:
    """No powers of two, and spread evenly in the logarithm."""
    generator = random.Random(seed)
    sizes: set[int] = set()
    while len(sizes) < count:
        size = round(math.exp(generator.uniform(0, math.log(largest))))
        if size & (size - 1):
            sizes.add(size)
    return sorted(sizes)


def for_each_size(address: str, command: Sequence[str], sizes: Sequence[int], rest: str) -> list[Record]:
    lines, complete = ask(address, *command, f"gemm m={','.join(map(str, sizes))} {rest}")
    if not complete or len(lines) != len(sizes):
        sys.exit(f"`warptune {command[0]}` did not succeed for every size")
    return lines


def bench(address: str, answer: Record) -> float | None:
    config = f"family={answer['family']},{answer['config']}"
    lines, passed = ask(address, "bench", answer["problem"], "--config", config)
    return time_of(lines[0]["own"]) if passed else None


def measure(address: str, arguments: argparse.Namespace) -> list[Outcome]:
    rest = f"n={arguments.n} k={arguments.k} {arguments.words}"
    powers = [1 << shift for shift in range(arguments.largest.bit_length())]
    sizes = other_sizes(arguments.largest, arguments.count, arguments.seed)
    tune, best = ["tune", "--budget", arguments.budget], ["best", "--no-libraries"]

    defaults = for_each_size(address, best, sizes, rest) if arguments.default else []
    for_each_size(address, tune, powers, rest)
    answers = for_each_size(address, best, sizes, rest)
    tuned = for_each_size(address, tune, sizes, rest)
    return [
        Outcome(m, answers[n], tuned[n], bench(address, answers[n]), bench(address, defaults[n]) if defaults else None)
        for n, m in enumerate(sizes)
    ]


def summary(subject: str, ratios: Sequence[float]) -> str:
    geomean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    return f"{subject}: geomean {geomean:.3f} of the tuned speed, median {median:.3f}, worst {min(ratios):.3f}."


def report(outcomes: Sequence[Outcome]) -> str:
    lines = ["| m | source | neighbour's m | us | tuned us | ratio |", "|--:|---|--:|--:|--:|--:|"]
    for each in outcomes:
        neighbour = each.answer["neighbour"]
        lender = neighbour["problem"].split("m=")[1].split()[0] if neighbour else "-"
        us, ratio = (f"{t:.2f}", f"{each.tuned_us / t:.3f}") if (t := each.answer_us) else ("failed", "-")
        lines.append(f"| {each.m} | {each.answer['source']} | {lender} | {us} | {each.tuned_us:.2f} | {ratio} |")
    lines.append("")
    if ratios := [each.tuned_us / each.answer_us for each in outcomes if each.answer_us]:
        lines.append(summary(f"{len(ratios)} of {len(outcomes)} answers passed the check", ratios))
    if ratios := [each.tuned_us / each.default_us for each in outcomes if each.default_us]:
        lines.append(summary("The cost model alone", ratios))
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-n", type=int, default=4096)
    parser.add_argument("-k", type=int, default=4096)
    parser.add_argument("--words", default="dtype=bf16 b=col", help="the rest of the problem (default: %(default)s)")
    parser.add_argument("--largest", type=int, default=4096, metavar="M", help="default: %(default)s")
    parser.add_argument("--count", type=int, default=30, help="how many other values of m (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", default="30s", metavar="TIME", help="for each search (default: %(default)s)")
    parser.add_argument("--default", action="store_true", help="also time the cost model's first choices")
    parser.add_argument("--db", type=Path, metavar="FILE", help="keep the database, with every trial")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every answer and result")
    arguments = parser.parse_args()
    if not 1 <= arguments.count <= arguments.largest - arguments.largest.bit_length():
        parser.error("--count must be from 1 to the number of sizes up to --largest that are no power of two")
    if arguments.db and arguments.db.exists():
        parser.error(f"{arguments.db} exists, and the benchmark needs an empty database; remove it")
    if not (shutil.which("warptune") and shutil.which("warptuned")):
        parser.error("warptune and warptuned are not on PATH; add build/bin or a bundle's bin")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with serve(arguments.db or scratch / "results.db", scratch, None) as address:
            outcomes = measure(address, arguments)
    print(report(outcomes))
    print(f"On {outcomes[0].answer['device']}, in {time.monotonic() - start:.0f} s.")
    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        arguments.json.write_text(json.dumps([asdict(each) for each in outcomes]) + "\n")
    return 0 if all(each.answer_us for each in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
