"""The backend "warptune" of torch.compile: Inductor, with a pass that gives products to tuned kernels.

The README of `client/` describes the steps. This module loads the compiler only when a graph is compiled.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..._dispatch import check_budget
from ..._errors import FailedPreconditionError

_DEFAULT_BUDGET_SECONDS = 50
_OLDEST_PYTORCH = "2.11"


def compile_graph(
    module: Any, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Any:
    """Compiles one of Dynamo's graphs. Of the `options`, "budget" is ours and the others are Inductor's."""
    if torch.__version__ < f"{_OLDEST_PYTORCH}.dev0":
        raise FailedPreconditionError(
            f"the backend warptune needs PyTorch {_OLDEST_PYTORCH} or later, and this is {torch.__version__}; "
            "upgrade it, or use warptune.torch.accelerate"
        )
    from .graph_pass import compile_with_pass

    of_inductor = dict(options or {})
    budget = of_inductor.pop("budget", _DEFAULT_BUDGET_SECONDS)
    check_budget(budget)
    return compile_with_pass(module, inputs, torch._TorchCompileInductorWrapper(mode, of_inductor, None).config, budget)


def _reset() -> None:
    from torch._inductor.cudagraph_trees import reset_cudagraph_trees

    from ..report import COMPILED

    COMPILED.clear()
    reset_cudagraph_trees()


compile_graph.reset = _reset  # type: ignore[attr-defined]  # torch.compiler.reset calls it.
