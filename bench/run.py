#!/usr/bin/env python3
"""Tunes suites from an empty cache and database, and prints the figures of docs/performance.md as Markdown.

It needs `warptune` and `warptuned` on PATH. Exit status 1 if a problem could not be tuned.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

START_LIMIT_SECONDS = 60


@dataclass(frozen=True)
class SuiteRun:
    """One suite, tuned once."""

    suite: str
    run: int
    gpu: str
    seconds: float
    complete: bool
    results: list[dict[str, Any]]  # As `warptune tune --json` prints them.


@contextlib.contextmanager
def serve(database: Path, scratch: Path, replay: str | None) -> Iterator[str]:
    """Runs a server with an empty cache and no shipped winners, and gives its address."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    log = folder / "log"
    command = ["warptuned", "--no-shipped", "--listen", "127.0.0.1:0", "--db", str(database)]
    command += ["--replay", replay] if replay else []
    # The driver has a cache of its own, in which NVRTC keeps what it has compiled.
    caches = {"WARPTUNE_CACHE": str(folder / "cubins"), "CUDA_CACHE_PATH": str(folder / "driver")}
    with log.open("wb") as sink:
        server = subprocess.Popen(command, stdout=sink, stderr=sink, env=os.environ | caches)
    try:
        deadline = time.monotonic() + START_LIMIT_SECONDS
        while not (found := re.search(r"listening on (127\.0\.0\.1:\d+)\D", log.read_text(errors="replace"))):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"warptuned did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.02)
        yield found[1]
    finally:
        server.terminate()
        server.wait()


def ask(address: str, *arguments: str) -> tuple[list[dict[str, Any]], bool]:
    """What a command prints, and whether it succeeded."""
    done = subprocess.run(["warptune", *arguments, "--server", address, "--json"], stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()], done.returncode == 0


def tune(address: str, suite: Path, run: int) -> SuiteRun:
    start = time.monotonic()
    lines, complete = ask(address, "tune", "-f", str(suite))
    seconds = time.monotonic() - start

    results = [line for line in lines if "status" not in line]
    name = results[0]["device"] if results else "no GPU"
    devices, _ = ask(address, "devices")
    product = next((f"{device['product']} ({name})" for device in devices if device["name"] == name), name)
    return SuiteRun(suite.stem, run, product, seconds, complete, results)


def time_of(trial: dict[str, Any] | None) -> float | None:
    return trial["timing"]["median_us"] if trial and trial["timing"] else None


def table_row(result: dict[str, Any]) -> str:
    own, library = time_of(result["own"]), time_of(result["library"])
    cells = [
        result["name"] or f"`{result['problem']}`",
        f"{own:.2f}" if own else "-",
        f"{result['flops'] / own / 1e6:.1f}" if own else "-",
        f"{result['bytes'] / own / 1e3:.0f}" if own else "-",
        f"{library:.2f}" if library else "-",
        f"{result['ratio']:.3f}" if result["ratio"] else "-",
    ]
    return f"| {' | '.join(cells)} |"


def summary(run: SuiteRun) -> str:
    tried, failed = (sum(result[key] for result in run.results) for key in ("tried", "failed"))
    text = f"Run {run.run}: tuned in {run.seconds:.1f} s, with {tried} candidates tried and {failed} failed."
    if ratios := [result["ratio"] for result in run.results if result["ratio"]]:
        geomean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
        text += f" Ratio: geomean {geomean:.3f}, median {median:.3f}, worst {min(ratios):.3f}."
    if audits := sum(result["audit_seconds"] for result in run.results):
        searches = sum(result["search_seconds"] for result in run.results)
        fewest = min(result["own"]["audited_launches"] for result in run.results if result["own"])
        text += f" Audits added {audits / (searches - audits):.0%}, and verified {fewest} launches or more."
    return text if run.complete else f"{text} **Some problems could not be tuned.**"


def difference(first: SuiteRun, later: SuiteRun) -> str:
    """How far two runs' own winners are apart."""
    before = {result["problem"]: result["own"] for result in first.results}
    pairs = [(before.get(result["problem"]), result["own"]) for result in later.results]
    ratios = [new / old for a, b in pairs if (old := time_of(a)) and (new := time_of(b))]
    if not ratios:
        return f"Runs {first.run} and {later.run} have no winner in common."
    same = sum(1 for a, b in pairs if a and b and a["candidate"] == b["candidate"])
    geomean, farthest = statistics.geometric_mean(ratios), max(ratios, key=lambda ratio: abs(ratio - 1))
    return (
        f"Run {later.run} against run {first.run}: the own winners' times differ by {geomean - 1:+.1%} in the geomean "
        f"and by {farthest - 1:+.1%} at most; {same} of {len(ratios)} are the same configuration."
    )


def report(runs: Sequence[SuiteRun]) -> str:
    """Markdown for the runs of one suite. The table is of the last."""
    last = runs[-1]
    lines = [f"### {last.suite}", ""]
    if last.results:
        sample = last.results[0]
        machine = "replayed, not measured here" if sample["replayed"] else f"{len(os.sched_getaffinity(0))} cores"
        lines += [
            f"{last.gpu}, driver {sample['driver']}, {sample['compiler']}; {machine}.",
            "",
            "| problem | own µs | TFLOP/s | GB/s | tuned library µs | ratio |",
            "|---|--:|--:|--:|--:|--:|",
            *map(table_row, last.results),
            "",
        ]
    lines += [f"- {summary(run)}" for run in runs]
    lines += [f"- {difference(runs[0], run)}" for run in runs[1:]]
    return "\n".join(lines) + "\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, metavar="SUITE", help="a file of problems")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="tune N times, and compare the winners")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run's results here")
    parser.add_argument("--db", type=Path, metavar="FILE", help="keep the last run's database here")
    parser.add_argument("--record", type=Path, metavar="DIR", help="write the last run's recording and winners here")
    parser.add_argument("--replay", metavar="NAME", help="use a recording in place of a GPU")
    arguments = parser.parse_args()

    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    if arguments.db and arguments.db.exists():
        parser.error(f"{arguments.db} exists, and the benchmark needs an empty database; remove it")
    if arguments.record and arguments.replay:
        parser.error("only real measurements can be recorded; leave out --replay")
    for suite in arguments.suites:
        if not suite.is_file():
            parser.error(f"{suite} is not a file")
    if not (shutil.which("warptune") and shutil.which("warptuned")):
        parser.error("warptune and warptuned are not on PATH; add build/bin or a bundle's bin")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    runs: dict[Path, list[SuiteRun]] = {suite: [] for suite in arguments.suites}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        databases = [scratch / f"run{run}.db" for run in range(arguments.repeat)]
        databases[-1] = arguments.db or databases[-1]
        for number, database in enumerate(databases, 1):
            for suite, its_runs in runs.items():
                with serve(database, scratch, arguments.replay) as address:
                    its_runs.append(tune(address, suite, number))
                print(f"{suite.stem}: {summary(its_runs[-1])}", file=sys.stderr)

        print("\n".join(map(report, runs.values())), end="", flush=True)
        every_run = [run for its_runs in runs.values() for run in its_runs]
        if arguments.json:
            arguments.json.parent.mkdir(parents=True, exist_ok=True)
            arguments.json.write_text(json.dumps([asdict(run) for run in every_run]) + "\n")
        succeeded = all(run.complete for run in every_run)
        if arguments.record:
            arguments.record.mkdir(parents=True, exist_ok=True)
            command = ["warptuned", "--db", str(databases[-1]), "--write-shipped", str(arguments.record)]
            succeeded &= subprocess.run(command, stdout=sys.stderr).returncode == 0
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
