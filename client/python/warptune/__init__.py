"""Tune a GPU operation, look up its best launch, and run it on PyTorch or CuPy arrays.

y = warptune.linear(x, w, bias, epilogue="gelu(acc)")

problem = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
client = warptune.Client()
client.tune(problem).wait()
launch = client.lookup(problem)
launch(a=x, b=w.T, d=y)
"""

import importlib
from typing import Any

from ._bench import Timing, Timings, bench
from ._client import Client, device_of
from ._dispatch import default_client, set_default_client, tuning
from ._errors import (
    CancelledError,
    Code,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from ._job import Job, Measurement, Result
from ._kernels.tune import tune_kernel
from ._kernels.tuned import TunedKernel
from ._launch import Launch, Parameter, Signature
from ._operations.conv import conv
from ._operations.einsum import einsum
from ._operations.elementwise import elementwise
from ._operations.experts import grouped_linear, moe
from ._operations.gemm import linear, matmul
from ._packed import pack
from ._packed.weight import PackedWeight
from ._version import __version__

__all__ = [
    "CancelledError",
    "Client",
    "Code",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "InvalidArgumentError",
    "Job",
    "Launch",
    "Measurement",
    "NotFoundError",
    "PackedWeight",
    "Parameter",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Result",
    "Signature",
    "Timing",
    "Timings",
    "TunedKernel",
    "UnauthenticatedError",
    "UnavailableError",
    "__version__",
    "bench",
    "conv",
    "default_client",
    "device_of",
    "einsum",
    "elementwise",
    "grouped_linear",
    "linear",
    "matmul",
    "moe",
    "pack",
    "set_default_client",
    "tune_kernel",
    "tuning",
]


def __getattr__(name: str) -> Any:
    """`autotune` needs Triton and `torch` needs PyTorch, so each is imported at its first use."""
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    if name != "autotune":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._triton.autotune import autotune

    return autotune
