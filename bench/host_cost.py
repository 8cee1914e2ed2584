#!/usr/bin/env python3
"""Prints the host's time for one cached launch from Python, beside that of PyTorch's own call.

The products are small and the batches short, so that the host never waits for the GPU.
"""

import statistics
import time

import torch

import warptune

M, N, K = 16, 256, 256
BATCH, ROUNDS = 200, 41


def microseconds(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(BATCH):
        call()
    return (time.perf_counter() - start) * 1e6 / BATCH


def main():
    a, w, bias, d = (
        torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in ((M, K), (N, K), (N,), (M, N))
    )
    b = w.T
    launch = warptune.default_client().lookup(f"gemm m={M} n={N} k={K} dtype=bf16 b=col", device=warptune.device_of(a))
    layer = torch.nn.Linear(K, N, dtype=a.dtype, device="cuda").requires_grad_(False)
    fast = torch.nn.Linear(K, N, dtype=a.dtype, device="cuda").requires_grad_(False)
    warptune.torch.accelerate(fast, untuned=True)
    pairs = {
        "launch(a=, b=, d=)": (lambda: launch(a=a, b=b, d=d), "torch.mm(out=)", lambda: torch.mm(a, b, out=d)),
        "matmul(out=)": (lambda: warptune.matmul(a, b, out=d), "torch.mm(out=)", lambda: torch.mm(a, b, out=d)),
        "matmul": (lambda: warptune.matmul(a, b), "torch.mm", lambda: torch.mm(a, b)),
        "linear": (lambda: warptune.linear(a, w, bias), "linear", lambda: torch.nn.functional.linear(a, w, bias)),
        "an accelerated layer": (lambda: fast(a), "nn.Linear", lambda: layer(a)),
    }
    print(f"{torch.cuda.get_device_name()}, {launch.family}, PyTorch {torch.__version__}\n")
    print("| warptune | µs | PyTorch | µs | ratio |\n|---|--:|---|--:|--:|")
    for name, (ours, other, theirs) in pairs.items():
        samples = [(microseconds(ours), microseconds(theirs)) for _ in range(ROUNDS)]
        own, pytorch = map(statistics.median, zip(*samples, strict=True))
        print(f"| {name} | {own:.2f} | {other} | {pytorch:.2f} | {own / pytorch:.2f} |")


if __name__ == "__main__":
    main()
