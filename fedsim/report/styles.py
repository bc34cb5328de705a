"""How runs look. A colour always comes with a marker and dashes, so that a chart reads in greyscale."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Style(NamedTuple):
    colour: str
    on_dark: str
    marker: str
    """As Matplotlib names it. `shape` is the same as an SVG path."""
    shape: str
    dashes: tuple[float, ...]
    """In widths of the line. Dots are left to the theorem's bound."""


# Okabe and Ito's palette, with Tol's wine for the yellow that is too faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#222222", "#E69F00", "#56B4E9", "#882255")
_ON_DARK = {"#0072B2": "#3D94E6", "#222222": "#EEEEEE", "#56B4E9": "#9ADCF5", "#882255": "#C9447F"}
_MARKERS = (
    ("o", "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0-1,0Z"),
    ("s", "M-.9,-.9H.9V.9H-.9Z"),
    ("^", "M0,-1.2L1.15,.85H-1.15Z"),
    ("D", "M0,-1.25L1.1,0L0,1.25L-1.1,0Z"),
    ("v", "M0,1.2L1.15,-.85H-1.15Z"),
    ("P", "M-.4,-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4Z"),
    (">", "M1.2,0L-.85,1.15V-1.15Z"),
    ("<", "M-1.2,0L.85,1.15V-1.15Z"),
)
_DASHES = ((1, 0), (5, 1.5), (2.5, 1.2), (6, 1.2, 1.5, 1.2), (9, 1.5))
STYLES = [
    Style(colour, _ON_DARK.get(colour, colour), *_MARKERS[(index + 3 * (index // 8)) % 8], _DASHES[index % 5])
    for index, colour in enumerate(_COLOURS * 2)
]
_FEATURED = len(_COLOURS)
"""How many runs get a style when there are more runs than styles. The others are grey."""
GREY = "#C4C9CF"
INK = "#222222"
PARTS = ("#0072B2", "#E69F00", "#009E73", "#BBBBBB")


def leaders_first(families: Sequence[str], first: Iterable[int] = ()) -> list[int]:
    """Positions, which are in order of merit, by their claim to a style: `first`, then the best of each family."""
    if len(families) <= len(STYLES):
        return list(range(len(families)))
    leaders = {family: position for position, family in reversed(list(enumerate(families)))}
    return list(dict.fromkeys([*first, *sorted(leaders.values()), *range(len(families))]))


def assign(names: Sequence[str], preferred: Sequence[int], taken: dict[str, int]) -> dict[int, int]:
    """A style for some of `names`, by position. A name keeps the style that it had in earlier charts if it can."""
    chosen = list(preferred if len(names) <= len(STYLES) else preferred[:_FEATURED])
    room = range(_FEATURED if len(chosen) <= _FEATURED else len(STYLES))
    styles: dict[int, int] = {}
    for position in chosen:
        if (style := taken.get(names[position], -1)) in room and style not in styles.values():
            styles[position] = style
    unused = sorted(set(room) - set(styles.values()), key=lambda style: (style in taken.values(), style))
    styles |= dict(zip((position for position in chosen if position not in styles), unused, strict=False))
    for position, style in styles.items():
        taken.setdefault(names[position], style)
    return dict(sorted(styles.items()))
