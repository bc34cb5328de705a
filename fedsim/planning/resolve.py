"""From a study's settings for a method to the method, with "auto" and "theory" made numbers."""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fedsim.compressors.codec import Codec, Role, Shape, Updates
from fedsim.core.components import Component, check_keys, checked, option_fields, type_hints
from fedsim.core.errors import InputError, located
from fedsim.core.notation import listed, parse
from fedsim.core.space import Space
from fedsim.methods.base import Method
from fedsim.problems.facts import Facts

_RULE = re.compile(r"\s*(?:([\d.]+(?:[eE][-+]?\d+)?)\s*\*\s*)?(auto|theory)\s*")
_NEARLY_A_RULE = re.compile(r"[-+*/×\d.\s]*(auto|theory)[-+*/×\d.\s]*", re.IGNORECASE)
_MISTAKEN_FOR = {
    "optimizer": "local_optimizer",
    "workers_per_round": "participation",
    "participation": "workers_per_round",
}


class Rule(NamedTuple):
    """A setting such as "4 * theory"."""

    kind: str
    factor: float | None


def as_rule(key: str, value: Any) -> Rule | None:
    if not isinstance(value, str):
        return None
    if match := _RULE.fullmatch(value):
        with located(f'{key} = "{value}"'):
            return Rule(match[2], checked("factor", parse(match[1]), float) if match[1] else None)
    if _NEARLY_A_RULE.fullmatch(value):
        raise InputError(f'{key}: cannot read "{value}". Write "theory", "auto" or a multiple, as "0.5 * theory".')
    return None


def _likely_key(cls: type[Method], key: str, value: Any) -> str:
    """A sentence on a similar key that would take the value which `key` refused, if the method has one."""
    other = _MISTAKEN_FOR.get(key, "")
    if other in option_fields(cls):
        with suppress(InputError):
            checked(other, value, type_hints(cls)[other])
            return f" Perhaps you meant {other} = {json.dumps(value)}."
    return ""


def _typed(cls: type[Method], key: str, value: Any, space: Space) -> Any:
    base, *notes = cls.notes_on(key)
    if base is Codec:
        role = next((note for note in notes if isinstance(note, Role)), Role.ANY)
        space = next((note.space(space) for note in notes if isinstance(note, Shape)), space)
        with located(key):
            return Codec(value, space, role, key)
    if isinstance(value, np.ndarray):
        return value
    if (each := listed(value)) and each.name == "per_worker" and len(each.items or ()) != space.workers:
        raise InputError(f"{key}: per_worker needs {space.workers} values, one a worker")
    try:
        return checked(key, value, type_hints(cls)[key])
    except InputError as error:
        raise InputError(f"{error}{_likely_key(cls, key, value)}") from None


def _rule_for(key: str, kind: str, draft: Method, facts: Facts) -> Callable[[], Any]:
    """The method's own rule comes before its theory's, and "auto" falls back on "theory"."""
    theory = draft.theory(draft, facts)
    for name in (f"{kind}_{key}", f"theory_{key}"):
        if hasattr(draft, name):
            return partial(getattr(draft, name), facts)
        if hasattr(theory, name):
            return getattr(theory, name)  # type: ignore[no-any-return]
    raise InputError(f"this method has no '{kind}' value for {key}. Give one.")


def _times(factor: float, value: Any) -> Any:
    if isinstance(value, list):
        return [_times(factor, item) for item in value]
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError("only a number can be multiplied")
    return factor * value


def _by_rule(rule: Callable[[], Any], factor: float | None) -> Any:
    try:
        value = rule()
    except (ZeroDivisionError, OverflowError):
        value = math.inf
    value = value.item() if isinstance(value, np.generic) else value
    if factor is not None:
        value = _times(factor, value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError("the rule gives no finite value on this problem. Give a number instead.")
    return value


def check_absences(method: Method, key: str) -> None:
    """Refuse a method whose workers cannot sit a round out, as `key` would have them."""
    if not (method.samples_workers and any(Updates("x") in method.notes_on(name) for name in method.codecs())):
        raise InputError(f"{key}: this method needs every worker in every round. {method.theory.why_everyone}")
    for codec in method.updated_vectors().values():
        if codec.forms[0].remembers:
            raise InputError(f"{codec.name}: {codec} keeps state at both ends, so no worker can sit a round out")


def _check_sampling(method: Method, n: int) -> None:
    if method.workers_per_round and method.participation < 1:
        raise InputError("workers_per_round and participation say the same. Give one of them.")
    if method.participants(n) > n:
        raise InputError(f"workers_per_round = {method.workers_per_round} is more than the {n} workers")
    if method.participation < 1 or method.participants(n) < n:
        check_absences(method, "workers_per_round" if method.workers_per_round else "participation")


def resolve(cls: type[Method], facts: Facts) -> Method:
    """The method with `facts.given` as its settings."""
    check_keys(cls, facts.given)
    for key, field in option_fields(cls).items():
        facts.given.setdefault(key, field.default)
    rules = {key: rule for key in option_fields(cls) if (rule := as_rule(key, facts.given[key]))}
    facts.rules = {key: rule.kind for key, rule in rules.items()}

    def value_of(key: str, draft: Method) -> Any:
        value = facts.given[key]
        if key in rules:
            with located(f'{key} = "{value}"'):
                value = _by_rule(_rule_for(key, rules[key].kind, draft, facts), rules[key].factor)
        return _typed(cls, key, value, facts.space)

    # Rules read one another's results, so in this stand-in for the method each setting is worked out when first read.
    lazy = {key: cached_property(partial(value_of, key)) for key in option_fields(cls)}
    draft: Method = object.__new__(type(cls.__name__, (cls,), lazy))
    # The study's own values first, so that a mistake in one is not blamed on a rule that reads it.
    for key in [key for key in lazy if key not in rules]:
        getattr(draft, key)
    _check_sampling(draft, facts.n)
    method = cls(**{key: getattr(draft, key) for key in lazy})
    for codec in method.updated_vectors().values():
        codec.require_broadcast()
    method.check(facts)
    return method


def describe(component: Component) -> dict[str, Any]:
    """All its options as plain values. From a resolved method's, `rebuild` makes it again."""
    values = {key: getattr(component, key) for key in option_fields(type(component))}
    return {key: str(value) if isinstance(value, Codec | Component) else value for key, value in values.items()}


def rebuild(name: str, settings: Mapping[str, Any], space: Space) -> Method:
    cls = Method.find(name)
    return cls(**{key: _typed(cls, key, value, space) for key, value in settings.items()})
