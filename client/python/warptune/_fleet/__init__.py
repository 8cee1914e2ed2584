"""The driver of `warptune fleet tune`, which gives Ray the problems. client/cli/commands/fleet.cc makes the plan."""

import collections
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import actor
from .actor import BAD_INPUT, DONE, FAILED, FILE_VARIABLES, Options, StopError, TuningActor

_MODEL = "accelerator_type:"
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def _printable(line: str) -> str:
    """Escapes control characters, as core/base/printable.h does."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", line)


def _remark(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def _print(line: str) -> None:
    try:
        print(_printable(line), file=sys.__stdout__, flush=True)
    except OSError as error:
        raise StopError(f"cannot write the output: {error.strerror}") from None


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _options(plan: dict[str, Any]) -> Options:
    """Credentials go to an actor as an argument, since Ray logs a runtime environment's variables and shows them."""
    try:
        files = {name: Path(path).read_bytes() for name in FILE_VARIABLES if (path := os.environ.get(name))}
    except OSError as error:
        raise StopError(f"cannot read {error.filename}: {error.strerror}", BAD_INPUT) from None
    fields = ("program", "server", "device", "replay", "search_flags", "replace")
    return Options(**{name: plan[name] for name in fields}, token=os.environ.pop("WARPTUNE_TOKEN", ""), files=files)


def _join(address: str) -> Any:
    """Connects to the cluster, and returns the module `ray`."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        remedy = "install warptune[ray] for it, or set WARPTUNE_PYTHON to the Python that has your cluster's Ray"
        raise StopError(f"{sys.executable} cannot import Ray ({error}); {remedy}") from None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise StopError(f"cannot join the Ray cluster at {address}: {error}") from None
    return ray


def placement(nodes: list[dict[str, float]], device: str, replay: str) -> tuple[int, dict[str, Any]]:
    """How many actors fit nodes with these resources, and what each asks Ray for."""
    if replay:
        return sum(node.get("CPU", 0) >= 1 for node in nodes), {"num_cpus": 1, "scheduling_strategy": "SPREAD"}
    needs: dict[str, Any] = {"num_gpus": 1}
    models = {name.removeprefix(_MODEL) for node in nodes for name in node if name.startswith(_MODEL)}
    if named := [model for model in models if f"-{model.lower()}-" in f"-{device.lower()}-"]:
        needs["accelerator_type"] = max(named, key=len)
        nodes = [node for node in nodes if _MODEL + needs["accelerator_type"] in node]
    return sum(int(node.get("GPU", 0)) for node in nodes), needs


def _outcomes(ray: Any, plan: dict[str, Any], options: Options) -> Iterator[dict[str, Any]]:
    """Yields each problem's outcome as its search ends."""
    fitting, needs = placement(
        [node["Resources"] for node in ray.nodes() if node["Alive"]], options.device, options.replay
    )
    count = min(plan["actors"] or fitting, len(plan["problems"]))
    if count == 0:
        lacking = "CPU" if options.replay else "GPU"
        raise StopError(f"the Ray cluster has no {lacking}; if it adds nodes on demand, give --actors N")
    _remark(f"Tuning {_counted(len(plan['problems']), 'problem')} with {_counted(count, 'actor')}.")

    ray.cloudpickle.register_pickle_by_value(actor)
    tuner_class = ray.remote(max_restarts=-1, max_task_retries=-1, **needs)(TuningActor)
    pool = ray.util.ActorPool([tuner_class.remote(options) for _ in range(count)])
    for problem in plan["problems"]:
        pool.submit(lambda tuner, line: tuner.tune.remote(line), problem)
    while pool.has_next():
        try:
            yield pool.get_next_unordered()
        except StopError as error:
            raise StopError(*getattr(error, "cause", error).args) from None
        except ray.exceptions.RayError as error:
            raise StopError(f"Ray failed: {error}") from None
        # An actor that lost its node waits, with its problem, for a free GPU.
        while (idle := pool.pop_idle()) is not None:
            ray.kill(idle)


def _report(outcome: dict[str, Any], progress: str, as_json: bool) -> str:
    """Prints an outcome, and returns its verdict."""
    label = outcome["name"] or outcome["problem"]
    verdict = str(outcome.get("verdict", "failed")).replace("_", " ")
    if as_json:
        _print(json.dumps(outcome, ensure_ascii=False, separators=(",", ":")))
    elif verdict != "failed":
        winner = f"{outcome['family']}, {outcome['time_us']:.2f} us on {outcome['device']}"
        _print(f"{progress}  {label}: {winner} ({outcome['node']}), {verdict}")
    if reason := outcome["status"]["message"] if verdict == "failed" else outcome["reason"]:
        _remark(f"{'' if verdict == 'passed over' else 'warptune: '}{label}: {reason}")
    return verdict


def main() -> int:
    """The only argument is a descriptor that holds the plan. Returns the exit status."""
    with open(int(sys.argv[1]), encoding="utf-8") as file:
        plan = json.load(file)
    sys.stdout = sys.stderr  # Ray prints there when it loses a node.
    verdicts: collections.Counter[str] = collections.Counter()
    try:
        options, total = _options(plan), str(len(plan["problems"]))
        for finished, outcome in enumerate(_outcomes(_join(plan["ray"]), plan, options), 1):
            verdicts[_report(outcome, f"{finished:>{len(total)}}/{total}", plan["json"])] += 1
        status = FAILED if verdicts["failed"] or verdicts["refused"] else DONE
    except StopError as stop:
        message, status = stop.args
        _remark(f"warptune: {message}")
    except KeyboardInterrupt:
        _remark("warptune: interrupted; the results so far are stored")
        status = FAILED
    if verdicts:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
        _remark(f"Of {_counted(len(plan['problems']), 'problem')}: {counts}.")
    return status
