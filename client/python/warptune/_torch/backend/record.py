"""Keeps Inductor's caches from going stale.

Which products a compiled graph gives to warptune depends on what has been tuned, and a cache's key must be known before
the graph is traced. So a file beside the caches records the answers that each graph was compiled with, and a random
token. The token is part of the caches' keys, and is replaced when one of those answers changes.
"""

import dataclasses
import hashlib
import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch._inductor.codecache import write_atomic
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch._inductor.runtime.runtime_utils import cache_dir

from ..._launch import Launch
from ..._layers import math_of
from ..report import Row
from .answers import Answers


def kernel_of(answer: Launch | str) -> str | None:
    return None if isinstance(answer, str) else f"{answer.family} {answer.config}"


def _described(value: Any) -> Any:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
        return type(value).__name__
    return value.dtype, value.device, value.shape, value.stride(), value.requires_grad


def key_of(module: Any, patches: Mapping[str, Any]) -> str:
    """A name for one of Dynamo's graphs, with all else that decides which problems it poses."""
    package = Path(__file__).parents[2]
    parts = [
        get_hash_for_files(tuple(sorted(map(str, package.rglob("*.py"))))),
        torch.__version__,
        [each.code for each in module.modules() if isinstance(each, torch.fx.GraphModule)],
        [_described(node.meta.get("example_value")) for node in module.graph.find_nodes(op="placeholder")],
        (torch.is_grad_enabled(), torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")),
        (math_of("matmul", torch.float32), math_of("conv", torch.float32), torch.backends.cudnn.benchmark),
        sorted((name, value) for name, value in patches.items() if isinstance(value, str | int | float)),
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Record:
    """What was decided for one of Dynamo's graphs.

    Attributes:
        token: It stays the same for as long as the decisions hold.
        rows: The products of the "inference" graph, or of the "forward" and "backward" ones.
    """

    def __init__(self, key: str, answers: Answers) -> None:
        """Loads the saved record if its decisions still hold. First it tunes what the last compilation could not."""
        self._path = Path(cache_dir(), "warptune", f"{key}.json")
        try:
            saved = json.loads(self._path.read_text())
            self.token: str = saved["token"]
            self.rows = {stage: [Row(**row) for row in rows] for stage, rows in saved["rows"].items()}
            if self._holds(answers):
                return
        except (OSError, ValueError, TypeError, KeyError):  # The file is missing or damaged.
            pass
        self.token, self.rows = secrets.token_hex(16), {}

    def _holds(self, answers: Answers) -> bool:
        rows = [row for rows in self.rows.values() for row in rows if row.problem]
        for device in {row.device for row in rows}:
            on_device = [row for row in rows if row.device == device]
            found = answers.find([*dict.fromkeys(row.problem for row in on_device)], device)
            if any(kernel_of(found[row.problem]) != row.kernel for row in on_device):
                return False
        return True

    def save(self) -> None:
        rows = {stage: [*map(dataclasses.asdict, rows)] for stage, rows in self.rows.items()}
        write_atomic(str(self._path), json.dumps({"token": self.token, "rows": rows}), make_dirs=True)
