"""`autotune`: Triton's decorator, with its candidates checked, timed and remembered by the server."""

from collections.abc import Callable, Sequence
from typing import Any

from .._client import Client
from .._errors import InvalidArgumentError
from .memory import Checks
from .tuner import Tuner


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    ignore: Sequence[str] = (),
    check: bool = True,
    budget: float | None = 30,
    client: Client | None = None,
    **options: Any,
) -> Callable[[Any], Tuner]:
    """Replaces `triton.autotune`. The candidates compile in parallel, the server checks and times them on copies of the
    arguments, and the winner is stored for every later process.

    Args:
        configs: As in Triton, like `key`, `prune_configs_by`, `reset_to_zero`, `restore_value` and any further options.
        reference: Takes those of the kernel's arguments that it names, as copies, and returns what the kernel must
            write: a tensor, or a dictionary of them by argument. Without it, most configurations must agree.
        rtol: With `atol`, how far an element may be off. By default they suit its type and the kernel's rounding.
        ignore: Outputs that are not compared, since they rightly depend on the configuration.
        check: If false, no output is compared.
        budget: With more than 64 configurations, the guided search picks those to compile and try for about so many
            seconds. None tries them all.
        client: By default, one as `Client()` gives.
    """
    if reference is not None and not check:
        raise InvalidArgumentError("check=False would leave reference= unused; remove one of them")
    if reference is not None and not callable(reference):
        raise InvalidArgumentError("reference= must be a function of the kernel's arguments")
    if budget is not None and not budget >= 0:
        raise InvalidArgumentError("budget= must be a number of seconds, or None")
    tolerances = {name: value for name, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    ignored = [ignore] if isinstance(ignore, str) else list(ignore or ())

    def decorate(fn: Any) -> Tuner:
        if unknown := [name for name in ignored if name not in fn.arg_names]:
            raise InvalidArgumentError(
                f"ignore= names {unknown[0]!r}, but the kernel's arguments are {', '.join(fn.arg_names)}"
            )
        lists = set(ignored if check else fn.arg_names), list(reset_to_zero or ()), list(restore_value or ())
        checks = Checks(reference, tolerances, *lists)
        return Tuner(fn, configs or [], key, checks, client, budget, prune_configs_by=prune_configs_by, **options)

    return decorate
