"""Runs a PyTorch model's matrix products and convolutions on tuned kernels. Importing it registers the backend.

model = torch.compile(model, backend="warptune")  # Or, with no compiler: warptune.torch.accelerate(model)
print(warptune.torch.report())
"""

import torch._dynamo

from ._torch.backend import compile_graph
from ._torch.layers import Conv1d, Conv2d, Conv3d, Linear, Sequential, accelerate, restore
from ._torch.report import Report, Row, report, routes

__all__ = ["Report", "Row", "accelerate", "report", "restore", "routes"]
__all__ += ["Conv1d", "Conv2d", "Conv3d", "Linear", "Sequential"]  # A pickled model may name them here.

if "warptune" not in torch._dynamo.list_backends():  # An installed package has an entry point for it.
    torch._dynamo.register_backend(compile_graph, "warptune")
