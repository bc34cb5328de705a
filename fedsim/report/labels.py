"""Users' text, made fit to show. It stays text, but for mathematics between dollar signs."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

_FOLDERS = re.compile(r"""(^|[=(\["']|, )/(?:(?:(?!,[\w.]+=|["']|\.py:)[^/])+/)+""")
# As in Pandoc, "$5 or $6" is no formula.
_FORMULA = re.compile(r"(?<!\\)\$(?=\S)([^$%#&]+)(?<=\S)\$(?!\d)")
_COMMAND_IN_TEXT = re.compile(r"\\text\s*\{[^}]*[\\^]")

_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
_SYMBOLS = {"×": "times", "≤": "le", "≥": "ge", "µ": "mu", "…": "ldots", "ℓ": "ell", "∞": "infty", **_GREEK}
_BY_COMMAND = {command: symbol for symbol, command in _SYMBOLS.items()}
_SCRIPTS = {"_": str.maketrans("0123456789-", "₀₁₂₃₄₅₆₇₈₉₋"), "^": str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")}
_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_LATEX_FORMULA = str.maketrans({symbol: f"\\{command} " for symbol, command in _SYMBOLS.items()})
_LATEX_TEXT = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"\\text{word}{{}}" for mark, word in _WORDS.items()},
        **{symbol: f"$\\{command}$" for symbol, command in _SYMBOLS.items()},
        # Braces keep these from forming ligatures, or an argument of the \\ before them.
        **{mark: f"{{{mark}}}" for mark in "[*`'"},
        "-": "-{}",
        "–": "--",
        "−": "$-$",
    }
)


def printable(text: str) -> str:
    """With its control characters spelt out, so that it can neither move a cursor nor break a file."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def without_folders(setting: str) -> str:
    """With each absolute path cut to its file's name. Records hold paths that nobody typed, or meant to share."""
    return _FOLDERS.sub(r"\1", setting)


@cache
def _is_mathematics(formula: str) -> bool:
    """Matplotlib judges for tables too: it knows TeX's mathematics, and no command that does anything else."""
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${formula}$")
    except ValueError:
        return False
    return not _COMMAND_IN_TEXT.search(formula)


def _written(label: str, text: Callable[[str], str], formula: Callable[[str], str] = "${}$".format) -> str:
    parts = _FORMULA.split(printable(label))
    parts[0::2] = map(text, parts[0::2])
    parts[1::2] = (formula(part) if _is_mathematics(part) else text(f"${part}$") for part in parts[1::2])
    return "".join(parts)


def _in_letters(formula: str) -> str:
    letters = re.sub(r"\\([a-zA-Z]+)", lambda command: _BY_COMMAND.get(command[1], command[0]), formula)
    letters = re.sub(r"([_^])(\d|\{-?\d+\})", lambda at: at[2].strip("{}").translate(_SCRIPTS[at[1]]), letters)
    return f"${formula}$" if "\\" in letters else letters


def for_page(label: str) -> str:
    """The page sets no mathematics, so it shows a simple formula in Unicode, and another as typed."""
    return _written(label, str, _in_letters)


def for_latex(label: str) -> str:
    return _written(
        label, lambda text: text.translate(_LATEX_TEXT), lambda formula: f"${formula.translate(_LATEX_FORMULA)}$"
    )


def for_markdown(label: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|$&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    return _written(label, escaped, lambda formula: "$" + formula.replace("|", r"\vert ") + "$")


def for_matplotlib(label: str) -> str:
    return _written(label, lambda text: text.replace("$", r"\$"))
