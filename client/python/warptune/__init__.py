"""Tune a GPU operation, look up its best launch, and run it on PyTorch or CuPy arrays.

problem = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
client = warptune.Client()
client.tune(problem).wait()
launch = client.lookup(problem)
launch(a=x, b=w.T, d=y)
"""

from ._client import Client
from ._errors import (
    CancelledError,
    Code,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from ._job import Job, Measurement, Result
from ._launch import Launch, Parameter, Signature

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
    "Parameter",
    "ResourceExhaustedError",
    "Result",
    "Signature",
    "UnavailableError",
]


def __getattr__(name: str) -> object:
    """`autotune` needs Triton, so it is imported at its first use."""
    if name != "autotune":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._triton import autotune

    return autotune
