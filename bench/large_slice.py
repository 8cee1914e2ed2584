#!/usr/bin/env python3
"""Multiplies 24000x24000 slices of three 25000x25000 f64 arrays in place, and prints what that took.

It needs PyTorch, the warptune package and a GPU with 48 GiB. Exit status 1 if the result is wrong, or if an element
outside the slice changed.
"""

import argparse
import sys
import time
from collections.abc import Callable

import torch

import warptune

WHOLE, SLICE = 25000, 24000
PROBLEM = (
    f"contract spec=ik,kj->ij extents=i:{SLICE},j:{SLICE},k:{SLICE} dtype=f64 workspace=33554432 "
    f"a.strides={WHOLE}x1 b.strides={WHOLE}x1 d.strides={WHOLE}x1"
)
UNTOUCHED = 7.0


def seconds_of(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.monotonic()
    work()
    torch.cuda.synchronize()
    return time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=30, metavar="SECONDS", help="for the search")
    budget = parser.parse_args().budget
    client = warptune.Client()
    tuning = seconds_of(lambda: client.tune(PROBLEM, budget=budget).wait())
    launch = client.lookup(PROBLEM, libraries=False)
    print(f"Tuned in {tuning:.1f} s of a budget of {budget:g} s: {launch.family} {launch.config}")

    arrays = torch.randn(3, WHOLE, WHOLE, dtype=torch.float64, device="cuda")
    output = arrays[2].fill_(UNTOUCHED)
    a, b, d = arrays[:, :SLICE, :SLICE]
    torch.cuda.synchronize()
    free, _ = torch.cuda.mem_get_info()
    launch(a=a, b=b, d=d)
    torch.cuda.synchronize()
    print(f"The GPU's free memory fell by {(free - torch.cuda.mem_get_info()[0]) / 2**20:.0f} MiB.")

    wanted = a @ b
    own, library = seconds_of(lambda: launch(a=a, b=b, d=d)), seconds_of(lambda: torch.mm(a, b, out=wanted))
    print(f"{own * 1e3:.0f} ms, against cuBLAS's {library * 1e3:.0f} ms: {library / own:.3f} times its speed.")
    is_right = bool(wanted.sub_(d).abs_().max() < 1e-9)
    is_contained = bool((output[SLICE:] == UNTOUCHED).all() and (output[:, SLICE:] == UNTOUCHED).all())
    print(f"The slice is {'right' if is_right else 'WRONG'}, and the rest {'is kept' if is_contained else 'CHANGED'}.")
    return 0 if is_right and is_contained else 1


if __name__ == "__main__":
    sys.exit(main())
