"""Invents an activation, tunes it, and calls it on a slice of a PyTorch tensor. No CUDA is written.

usage: activation.py [SERVER]
"""

import sys

import torch

import warptune

# A gate whose slope is learned for each channel, on the left half of a wider tensor.
formula = "x * sigmoid(slope[j] * x) + alpha * sin(x) ** 2"
problem = f'elementwise shape=4096x2048 dtype=bf16 x.strides=4096x1 slope.dtype=f32 expr="{formula}"'

client = warptune.Client(sys.argv[1] if len(sys.argv) > 1 else None)
client.tune(problem, budget=3).wait()
activation = client.lookup(problem)
print(f"{activation.time_us:.1f} us with {activation.family} {activation.config}")

x = torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")[:, :2048]
slope = torch.rand(2048, device="cuda")
out = torch.empty(4096, 2048, dtype=torch.bfloat16, device="cuda")
activation(x=x, slope=slope, alpha=0.25, out=out)

wanted = x.float() * torch.sigmoid(slope * x.float()) + 0.25 * torch.sin(x.float()) ** 2
torch.testing.assert_close(out.float(), wanted, rtol=1e-2, atol=1e-4)
print("correct")
