"""From a study's settings for a method to the method, with "auto" and "theory" made numbers."""

import math
import re
import typing
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec, Role
from fedsim.core.components import Component, check_keys, checked, option_fields, type_hints
from fedsim.core.errors import InputError, located
from fedsim.core.notation import listed, parse
from fedsim.core.space import Space
from fedsim.methods.base import Method
from fedsim.problems.base import Coordinator
from fedsim.problems.facts import Facts

_RULE = re.compile(r"\s*(?:([\d.]+(?:[eE][-+]?\d+)?)\s*\*\s*)?(auto|theory)\s*")
_NEARLY_A_RULE = re.compile(r"[-+*/×\d.\s]*(auto|theory)[-+*/×\d.\s]*", re.IGNORECASE)


def _typed(cls: type[Method], key: str, value: Any, space: Space) -> Any:
    hint = type_hints(cls)[key]
    base, *notes = typing.get_args(hint) if typing.get_origin(hint) is typing.Annotated else (hint,)
    if base is Codec:
        with located(key):
            return Codec(value, space, next((note for note in notes if isinstance(note, Role)), Role.ANY))
    if isinstance(value, np.ndarray):
        return value
    if (each := listed(value)) and each.name == "per_worker" and len(each.items or ()) != space.workers:
        raise InputError(f"{key}: per_worker needs {space.workers} values, one a worker")
    return checked(key, value, hint)


def _rule(cls: type[Method], key: str, name: str) -> Callable[[Method, Facts], Any]:
    for prefix in (name, "theory"):
        if rule := getattr(cls, f"{prefix}_{key}", None):
            return rule  # type: ignore[no-any-return]
    raise InputError(f"this method has no '{name}' value for {key}. Give one.")


def _times(factor: float, value: Any) -> Any:
    if isinstance(value, list):
        return [_times(factor, item) for item in value]
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError("only a number can be multiplied")
    return factor * value


def _by_rule(rule: Callable[[], Any], factor: str | None) -> Any:
    try:
        value = rule()
    except (ZeroDivisionError, OverflowError):
        value = math.inf
    value = value.item() if isinstance(value, np.generic) else value
    if factor:
        value = _times(checked("factor", parse(factor), float), value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError("the rule gives no finite value on this problem. Give a number instead.")
    return value


def _check_downlink(method: Method) -> None:
    downlink = getattr(method, "downlink", None)
    if isinstance(downlink, Codec) and "perm_k" in str(downlink):
        raise InputError("downlink: perm_k deals the entries among the workers, so it cannot compress a broadcast")


def _check_participation(method: Method, facts: Facts) -> None:
    if method.participation == 1:
        return
    if not method.samples_workers:
        able = ", ".join(name for name in Method.names if Method.find(name).samples_workers)
        raise InputError(f"participation: this method needs every worker in every round. Drop it, or use {able}.")
    if type(facts.problem.coordinator(facts.space)).begin_round is not Coordinator.begin_round:
        raise InputError("participation: this problem's workers exchange data in every round, so none can sit out")


def resolve(cls: type[Method], facts: Facts) -> Method:
    """The method with `facts.given` as its settings. Each rule runs when it, or another rule, is first read."""
    check_keys(cls, facts.given)
    for key, field in option_fields(cls).items():
        facts.given.setdefault(key, field.default)

    def value_of(key: str, draft: Method) -> Any:
        value = facts.given[key]
        if isinstance(value, str) and (match := _RULE.fullmatch(value)):
            with located(f'{key} = "{value}"'):
                value = _by_rule(partial(_rule(cls, key, match[2]), draft, facts), match[1])
        elif isinstance(value, str) and _NEARLY_A_RULE.fullmatch(value):
            raise InputError(f'{key}: cannot read "{value}". Write "theory", "auto" or a multiple, as "0.5 * theory".')
        return _typed(cls, key, value, facts.space)

    lazy = {key: cached_property(partial(value_of, key)) for key in option_fields(cls)}
    draft: Method = object.__new__(type(cls.__name__, (cls,), lazy))
    # The study's own values first, so that a mistake in one is not blamed on a rule that reads it.
    order = sorted(lazy, key=lambda key: bool(_RULE.fullmatch(str(facts.given[key]))))
    method = cls(**{key: getattr(draft, key) for key in order})
    _check_downlink(method)
    _check_participation(method, facts)
    method.check(facts)
    return method


def describe(method: Method) -> dict[str, Any]:
    """A resolved method's settings as plain values, from which `rebuild` makes it again."""
    values = {key: getattr(method, key) for key in option_fields(type(method))}
    return {key: str(value) if isinstance(value, Codec | Component) else value for key, value in values.items()}


def rebuild(name: str, settings: Mapping[str, Any], space: Space) -> Method:
    cls = Method.find(name)
    return cls(**{key: _typed(cls, key, value, space) for key, value in settings.items()})
