#!/usr/bin/env python3
"""Tunes the kernels of Triton's tutorials, flash-linear-attention, Liger and mamba, with Triton and with warptune.

It runs the workloads whose packages are importable, each in a new process with empty caches and an empty database. A
kernel's time is that of its calls until their results are there, so the first includes the start of warptune's server.
A kernel that loses configurations to an output that depends on them is tuned again with that output in ignore=.
"""

import argparse
import importlib.util
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton_workloads import WORKLOADS

import warptune
from warptune._native import library_path
from warptune._triton.tuner import Tuner

TUNERS = "triton", "warptune"
TRITON_RUN = Autotuner.run
Record = dict[str, Any]


def twin_of(kernel: Any, ignore: list[str]) -> Any:
    """The same kernel, as if warptune.autotune had decorated it."""
    pruning = {
        "perf_model": kernel.perf_model,
        "top_k": kernel.configs_top_k,
        "early_config_prune": kernel.early_config_prune,
    }
    hooks = {
        name: getattr(kernel, name) for name in ("pre_hook", "post_hook") if getattr(kernel, f"user_defined_{name}")
    }
    lists = kernel.reset_to_zero, kernel.restore_value
    return warptune.autotune(kernel.configs, kernel.keys, pruning, *lists, ignore=ignore, **hooks)(kernel.fn)


def failures_of(problem: str) -> list[str]:
    program = library_path().parents[1] / "bin/warptune"
    listing = subprocess.run([program, "results", problem, "--trials", "--json"], capture_output=True, text=True)
    trials = [json.loads(line) for line in listing.stdout.splitlines()]
    failures = [f"{each['candidate']['config']}: {each['failure']['reason']}" for each in trials if each.get("failure")]
    return failures or [listing.stderr]


def outputs_to_ignore(notes: list[str]) -> list[str]:
    """Those of the outputs that the advice lists which a reason names too."""
    text, advice = "\n".join(notes), r"The outputs compared were (.*?)\. If.*"
    listed, reasons = re.search(advice, text), re.sub(advice, "", text)
    return [name for name in listed[1].split(", ") if re.search(rf"\b{name}\b", reasons)] if listed else []


def timed(tuner: Any, args: Any, kwargs: Any) -> tuple[float, list[str], bool]:
    """One call's seconds, what went wrong in it, and whether it ran."""
    known, notes, has_run = set(getattr(tuner, "results", ())), [], True
    torch.cuda.synchronize()
    start = time.monotonic()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            (Tuner.run if isinstance(tuner, Tuner) else TRITON_RUN)(tuner, *args, **kwargs)
        except warptune.Error as error:
            notes, has_run = [f"error: {error}"], False
    torch.cuda.synchronize()
    seconds = time.monotonic() - start
    notes += [f"warning: {each.message}" for each in caught if each.category is UserWarning]
    for problem, result in getattr(tuner, "results", {}).items():
        if problem not in known and result.failed:
            notes += failures_of(problem)
    return seconds, notes, has_run


def winners_ratio(kernel: Any, twin: Any, args: Any, kwargs: Any) -> float:
    """The time of Triton's winner over that of warptune's, by Triton's own benchmark. All is compiled by now."""
    TRITON_RUN(kernel, *args, **kwargs)
    if kernel.best_config == twin.best_config:
        return 1.0
    runs = lambda: TRITON_RUN(kernel, *args, **kwargs), lambda: Tuner.run(twin, *args, **kwargs)
    rounds = [[triton.testing.do_bench(run, warmup=2, rep=20, return_mode="median") for run in runs] for _ in range(7)]
    return float(statistics.median(theirs / ours for theirs, ours in rounds))


def run_workload(name: str, tuner_name: str, tutorials: Path, races_winners: bool) -> None:
    """Prints a line of JSON for each call of an autotuned kernel. Subclasses of Triton's tuner end up here too."""
    twins: dict[Any, Any] = {}

    def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kernel, Tuner) or len(kernel.configs) == 1:
            return TRITON_RUN(kernel, *args, **kwargs)
        if kernel not in twins:
            twins[kernel] = twin_of(kernel, []) if tuner_name == "warptune" else kernel
        seconds, notes, has_run = timed(twins[kernel], args, kwargs)
        if ignore := outputs_to_ignore(notes):
            twins[kernel] = twin_of(kernel, ignore)
            again, more, has_run_again = timed(twins[kernel], args, kwargs)
            notes += [f"with ignore={ignore}, in {again:.1f} s: {'' if more else 'no configuration failed'}", *more]
            seconds, has_run = seconds + (0 if has_run else again), has_run_again
        if not has_run:
            twins[kernel] = kernel
            seconds += timed(kernel, args, kwargs)[0]
            notes.append("tuned by Triton after that error")
        elif races_winners and tuner_name == "warptune":
            notes.append(f"its winner is {winners_ratio(kernel, twins[kernel], args, kwargs):.3f} of Triton's speed")
        kernel.best_config = twins[kernel].best_config
        record = {"kernel": kernel.base_fn.__name__, "configs": len(kernel.configs), "seconds": seconds, "notes": notes}
        print(json.dumps(record), flush=True)

    Autotuner.run = run
    torch.manual_seed(0)
    WORKLOADS[name][1](tutorials)


def in_a_new_process(name: str, tuner: str, options: argparse.Namespace) -> list[Record]:
    records = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        empty = {"TRITON_CACHE_DIR": "triton", "WARPTUNE_CACHE": "cache", "WARPTUNE_DB": "db"}
        environment = os.environ | {key: f"{folder}/{path}" for key, path in empty.items()} | {"WARPTUNE_SERVER": ""}
        command = [sys.executable, __file__, name, "--only", tuner, "--here", f"--tutorials={options.tutorials or ''}"]
        command += ["--winners"] if options.winners and WORKLOADS[name][0] is None else []
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                if not line.startswith('{"kernel"'):
                    continue
                record = json.loads(line) | {"workload": name, "tuner": tuner}
                records.append(record)
                heading = f"{tuner:8} {name} {record['kernel']}: {record['seconds']:.2f} s"
                print("\n    ".join([heading, *record["notes"]]), flush=True)
                if options.record:
                    with options.record.open("a") as file:
                        file.write(json.dumps(record) + "\n")
    if process.returncode:
        print(f"{tuner:8} {name} ended early, with status {process.returncode}", flush=True)
    return records


def summarize(records: list[Record]) -> None:
    rows: dict[tuple[str, str, int], dict[str, float]] = {}
    for record in records:
        row = rows.setdefault((record["workload"], record["kernel"], record["configs"]), {})
        row[record["tuner"]] = row.get(record["tuner"], 0) + record["seconds"]
    print(f"\n{'workload':25}{'kernel':50}{'configs':>8}{'triton s':>10}{'warptune s':>12}")
    for (workload, kernel, configs), row in rows.items():
        theirs, ours = (f"{row[tuner]:.2f}" if tuner in row else "-" for tuner in TUNERS)
        print(f"{workload:25}{kernel:50}{configs:8}{theirs:>10}{ours:>12}")
    if both := [row for row in rows.values() if len(row) == len(TUNERS)]:
        triton_total, our_total = (sum(row[tuner] for row in both) for tuner in TUNERS)
        print(
            f"The {len(both)} kernels that both tuned: Triton {triton.__version__} took {triton_total:.1f} s, ", end=""
        )
        print(f"and warptune {our_total:.1f} s, which is {triton_total / our_total:.2f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; by default, all that can run")
    parser.add_argument("--tutorials", type=Path, help="Triton's python/tutorials folder")
    parser.add_argument("--only", choices=TUNERS, help="run one tuner")
    parser.add_argument("--jobs", type=int, default=1, help="processes at once; warptune uses all cores in each")
    parser.add_argument("--winners", action="store_true", help="also race the two tuners' winners for the tutorials")
    parser.add_argument("--record", type=Path, help="add results to this file, and sum up those already in it too")
    parser.add_argument("--here", action="store_true", help="run one workload under one tuner, in this process")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"{unknown.pop()} is none of {', '.join(WORKLOADS)}")
    if options.here:
        return run_workload(options.workloads[0], options.only, options.tutorials, options.winners)

    names = options.workloads or [
        name
        for name, (package, _) in WORKLOADS.items()
        if (importlib.util.find_spec(package) if package else options.tutorials)
    ]
    tuners = [options.only] if options.only else TUNERS
    earlier = options.record.read_text().splitlines() if options.record and options.record.exists() else []
    records = [
        each for each in map(json.loads, earlier) if each["workload"] not in names or each["tuner"] not in tuners
    ]
    for tuner in tuners:
        with ThreadPoolExecutor(options.jobs) as pool:
            for run in [pool.submit(in_a_new_process, name, tuner, options) for name in names]:
                records += run.result()
    summarize(records)


if __name__ == "__main__":
    main()
