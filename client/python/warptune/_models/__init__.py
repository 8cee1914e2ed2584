"""Lists the linear layers of a config.json whose model_type the `warptune` program does not know itself.

client/cli/workloads/transformer.cc reads the answer, and makes the problems.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

_MOST_MODULES = 200_000
# These name code to fetch or to run in place of transformers' own, or a type that the meta device has no need of.
_IGNORED_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config", "dtype")
_ALTERNATIVE = "record the layers with `warptune capture`, or list them in a table"


class RefusalError(Exception):
    """The config.json cannot be read, for the reason given."""


def _without_ignored_keys(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: _without_ignored_keys(value)
        for key, value in config.items()
        if not key.removesuffix("_internal").endswith(_IGNORED_KEYS)
    }


def _model_class(transformers: Any, config: Any) -> Any:
    """The class that the file names, if it is transformers' own. Otherwise the one that generates text, if any."""
    for name in config.architectures or []:
        named = getattr(transformers, name, None)
        if getattr(named, "config_class", None) is type(config):
            return named
    for task in "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING", "MODEL_FOR_CAUSAL_LM_MAPPING", "MODEL_MAPPING":
        found = getattr(transformers, task).get(type(config), None)
        # An encoder such as BERT has a class that generates too, which is not what its files mean.
        is_encoder = "CAUSAL" in task and type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if found and not is_encoder:
            return found[0] if isinstance(found, tuple) else found
    raise RefusalError(f"transformers has no model of type '{config.model_type}'; {_ALTERNATIVE}")


def build_model(stated: dict[str, Any]) -> Any:
    """The model on the meta device, where weights have shapes and no memory. It runs transformers' own code only."""
    os.environ.update(HF_HUB_OFFLINE="1", USE_HUB_KERNELS="0", TRANSFORMERS_VERBOSITY="error", CUDA_VISIBLE_DEVICES="")
    model_type = stated["model_type"]
    try:
        import torch
        import transformers

        if int(transformers.__version__.split(".")[0]) < 5:
            raise ImportError(f"transformers is at {transformers.__version__}")
    except ImportError as error:
        raise RefusalError(
            f"model_type '{model_type}' is read with transformers 5 and PyTorch, which {sys.executable} cannot import "
            f"({error}); run `pip install -U transformers torch`, or set WARPTUNE_PYTHON to a Python that has them"
        ) from None
    if model_type not in transformers.CONFIG_MAPPING:
        raise RefusalError(
            f"model_type '{model_type}' is not known to transformers {transformers.__version__}, and a model's own "
            f"code is never run; upgrade transformers, {_ALTERNATIVE}"
        )

    modules = 0

    def count_module(*_: Any) -> None:
        nonlocal modules
        modules += 1
        if modules > _MOST_MODULES:
            raise RefusalError(f"the model has more than {_MOST_MODULES} modules; give it fewer blocks")

    counting = torch.nn.modules.module.register_module_module_registration_hook(count_module)
    try:
        config = transformers.CONFIG_MAPPING[model_type].from_dict(_without_ignored_keys(stated))
        if config.is_encoder_decoder:
            raise RefusalError(f"encoder-decoder models are not read; {_ALTERNATIVE}")
        with torch.device("meta"):
            return _model_class(transformers, config)._from_config(config, attn_implementation="eager").eval()
    except RefusalError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise RefusalError(
            f"transformers {transformers.__version__} cannot build this model ({cause}); correct the file, "
            f"{_ALTERNATIVE}"
        ) from None
    finally:
        counting.remove()


def describe(stated: dict[str, Any]) -> dict[str, Any]:
    model = build_model(stated)
    from .listing import Lister  # It needs PyTorch.

    listing = Lister(model).listing()
    if type(model).__name__ not in (stated.get("architectures") or []):
        listing["notes"].append(f"the layers are those of transformers' {type(model).__name__}")
    if "auto_map" in stated:
        listing["notes"].append("the code that auto_map names is not run; transformers' own is used")
    return listing


def main() -> int:
    """The arguments are the path of the config.json, and the path to write the answer to."""
    try:
        answer = describe(json.loads(Path(sys.argv[1]).read_bytes()))
    except RefusalError as refusal:
        answer = {"refusal": str(refusal)}
    Path(sys.argv[2]).write_text(json.dumps(answer))
    return 0
