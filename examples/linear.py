"""Tunes a linear layer's product, runs it on PyTorch tensors, and checks the result.

usage: linear.py [SERVER]
"""

import sys

import torch

import warptune

m, n, k = 16, 4096, 4096
problem = f"gemm m={m} n={n} k={k} dtype=bf16 b=col"  # PyTorch stores a weight [n, k], so w.T is column-major.

client = warptune.Client(sys.argv[1] if len(sys.argv) > 1 else None)
client.tune(problem).wait()  # Once is enough: the winner is stored.
launch = client.lookup(problem)
print(f"{launch.time_us:.1f} us with {launch.family} {launch.config}")

x = torch.randn(m, k, dtype=torch.bfloat16, device="cuda")
w = torch.randn(n, k, dtype=torch.bfloat16, device="cuda")
y = torch.empty(m, n, dtype=torch.bfloat16, device="cuda")
launch(a=x, b=w.T, d=y)  # On PyTorch's current stream.

torch.testing.assert_close(y.float(), x.float() @ w.float().T, rtol=1e-2, atol=1e-1)
print("correct")
