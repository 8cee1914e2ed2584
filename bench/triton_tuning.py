#!/usr/bin/env python3
"""Times the first call of the Triton matmul example under triton.autotune and under warptune.autotune.

Each runs in a new process with empty caches and an empty database. The time runs from the call until its result is
there, so it includes the start of warptune's server. Then the two winners are timed in turn, by Triton.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import triton

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/custom"))
import triton_matmul as example

SIZE = 4096


def operands() -> torch.Tensor:
    return torch.randn(2, SIZE, SIZE, device="cuda", dtype=torch.float16)


def first_call(tuner: str) -> None:
    kernel = (
        example.matmul if tuner == "warptune" else triton.autotune(example.CONFIGS, ["m", "n", "k"])(example.matmul.fn)
    )
    a, b = operands()
    torch.cuda.synchronize()
    start = time.monotonic()
    d = example.multiply(kernel, a, b)
    torch.cuda.synchronize()
    seconds = time.monotonic() - start
    torch.testing.assert_close(d, a @ b, rtol=2e-3, atol=2e-2)
    print(json.dumps({"seconds": seconds, "winner": example.CONFIGS.index(kernel.best_config)}))


def in_a_new_process(tuner: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        empty = {
            "TRITON_CACHE_DIR": f"{folder}/triton",
            "WARPTUNE_CACHE": f"{folder}/cache",
            "WARPTUNE_DB": f"{folder}/db",
            "WARPTUNE_SERVER": "",
        }
        output = subprocess.check_output([sys.executable, __file__, "--only", tuner], env=os.environ | empty)
    return dict(json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["triton", "warptune"], help="time one tuner, in this process")
    if tuner := parser.parse_args().only:
        return first_call(tuner)

    runs = {tuner: in_a_new_process(tuner) for tuner in ("triton", "warptune")}
    a, b = operands()
    kernels = {
        tuner: triton.autotune([example.CONFIGS[run["winner"]]], [])(example.matmul.fn) for tuner, run in runs.items()
    }
    times: dict[str, list[float]] = {tuner: [] for tuner in runs}
    for _ in range(5):
        for tuner, kernel in kernels.items():
            times[tuner].append(
                1e3 * triton.testing.do_bench(lambda kernel=kernel: example.multiply(kernel, a, b), rep=30)
            )
    for tuner, run in runs.items():
        print(f"{tuner:9} tuned in {run['seconds']:5.2f} s; its winner takes {statistics.median(times[tuner]):.1f} us")
    print(f"warptune tuned {runs['triton']['seconds'] / runs['warptune']['seconds']:.2f} times as fast.")


if __name__ == "__main__":
    main()
