"""The `name(key=value)` notation of study files, flags and reports. It is parsed, never evaluated."""

import ast
import json
import re
from dataclasses import dataclass, field
from typing import Any

from fedsim.core.errors import InputError

SINGLE_VALUES = ("per_worker", "vector")
"""Calls that wrap a list so that it is one value and not a grid."""

_PLUGIN = re.compile(r"""^[^=\[\]"']+?\.py:\w+|[^\s(),=\[\]"']+\.py:\w+""")
_BARE = re.compile(r"[A-Za-z_]\w*|.+\.py:\w+")
_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Call:
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    items: list[Any] | None = None
    """The list inside `per_worker([…])` or `vector([…])`."""


def parse(text: str) -> Any:
    """A number, boolean, name, list or `Call`."""
    plugins: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        name = f"_plugin{len(plugins)}"
        plugins[name] = match[0]
        return name

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
                return -value
            case ast.Name(id=name):
                return _WORDS.get(name, plugins.get(name, name))
            case ast.List(elts=items):
                return [read(item) for item in items]
            case ast.Call(func=ast.Name(id=name), args=[ast.List() as items], keywords=[]) if name in SINGLE_VALUES:
                return Call(name, items=read(items))
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords) if name not in SINGLE_VALUES:
                options = {keyword.arg: read(keyword.value) for keyword in keywords if keyword.arg}
                if len(options) == len(keywords):
                    return Call(plugins.get(name, name), options)
        raise SyntaxError

    try:
        return read(ast.parse(_PLUGIN.sub(stand_in, text.strip()), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read '{text[:200]}'. Write name or name(key=value, …), as in top_k(k=30).") from None


def spell(value: Any) -> str:
    """The text that `parse` reads as `value`."""
    match value:
        case Call(name=name, items=list() as items):
            return f"{name}({spell(items)})"
        case Call(name=name, options=options):
            inside = ", ".join(f"{key}={spell(item)}" for key, item in options.items())
            return f"{name}({inside})" if inside else name
        case list() | tuple():
            return f"[{', '.join(map(spell, value))}]"
        case str() if _BARE.fullmatch(value):
            return value
    return json.dumps(value, ensure_ascii=False)


def calls_as_text(value: Any) -> Any:
    """What `parse` gave, with only the types that a study file has."""
    if isinstance(value, list):
        return [calls_as_text(item) for item in value]
    return spell(value) if isinstance(value, Call) else value


def as_call(value: Any) -> Call:
    """`value` as a call, whether it is text, a bare name or a call already."""
    parsed = parse(value) if isinstance(value, str) else value
    if isinstance(parsed, str):
        return Call(parsed)
    if not isinstance(parsed, Call):
        raise InputError(f"expected a name or name(key=value, …), got {value!r}")
    return parsed


def listed(value: Any) -> Call | None:
    """`value` as a call, if it is `per_worker([…])` or `vector([…])`."""
    if isinstance(value, str) and value.partition("(")[0].strip() in SINGLE_VALUES and "(" in value:
        value = parse(value)
    return value if isinstance(value, Call) and value.items is not None else None
