#!/usr/bin/env python3
"""Times a layer of experts, forward and backward, against Liger's fused one. It needs the package liger-kernel.

The sizes are Qwen3-30B-A3B's unless you give others. Exit status 1 if the gradients differ by more than rounding
explains.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from models import error_of, in_graph, times_of

import warptune

MOST_ERROR = 0.02


def random_layer(tokens: int, experts: int, top: int, hidden: int, inner: int, device: str) -> list[torch.Tensor]:
    """The arguments of `warptune.moe`. Some experts are more popular than others."""
    x, gate_up, down = (
        (torch.randn(shape, device=device) / (1 if len(shape) == 2 else shape[2] ** 0.5)).bfloat16().requires_grad_()
        for shape in [(tokens, hidden), (experts, 2 * inner, hidden), (experts, hidden, inner)]
    )
    scores, routes = (torch.randn(tokens, experts, device=device) + 0.3 * torch.randn(experts, device=device)).topk(top)
    return [x, gate_up, down, routes.int(), scores.softmax(1).requires_grad_()]


def training_step(layer: Callable[..., Any], arguments: Sequence[torch.Tensor]) -> Callable[[], list[torch.Tensor]]:
    """Each call gives the output and the gradients."""
    inputs, grad = [each for each in arguments if each.requires_grad], arguments[0].detach().flip(0)

    def step() -> list[torch.Tensor]:
        y = layer(*arguments)
        return [y.detach(), *torch.autograd.grad(y, inputs, grad)]

    return step


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, size in {"tokens": 8192, "experts": 128, "top": 8, "hidden": 2048, "inner": 768}.items():
        parser.add_argument(f"--{name}", type=int, default=size, metavar="N")
    sizes = vars(parser.parse_args())
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; run this on a machine that has one")
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    torch.manual_seed(0)
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    arguments = random_layer(**sizes, device="cuda")
    layers = {"Liger": LigerFusedMoEFunction.apply, "warptune": warptune.moe}
    steps = {name: training_step(layer, arguments) for name, layer in layers.items()}
    with warptune.tuning():
        steps["warptune"]()
    error = max(error_of([a], [b.float()]) for a, b in zip(steps["warptune"](), steps["Liger"](), strict=True))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    steps["warptune in a graph"] = in_graph(steps["warptune"])  # Liger waits for the GPU, so no graph can hold it.
    for name, time in times_of(steps).items():
        print(f"{name:20} {time:.3f} ms")
    print(f"The output and the gradients differ by at most {error:.1e} of their norms.")
    return int(not error < MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
