"""How charts look. A colour always comes with a marker, so that no reader depends on colour alone."""

from collections.abc import Sequence
from typing import Any

# Okabe and Ito's palette, with Tol's wine for the yellow that is too faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#222222", "#56B4E9", "#882255")
_MARKERS = (
    "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0-1,0Z",
    "M-.9,-.9H.9V.9H-.9Z",
    "M0,-1.2L1.15,.85H-1.15Z",
    "M0,-1.25L1.1,0L0,1.25L-1.1,0Z",
    "M0,1.2L1.15,-.85H-1.15Z",
    "M-.4,-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4Z",
    "M1.2,0L-.85,1.15V-1.15Z",
    "M-1.1,-1.1H1.1L.3,0L1.1,1.1H-1.1L-.3,0Z",
)
STYLES = [(_COLOURS[index % 8], _MARKERS[(index + 3 * (index // 8)) % 8]) for index in range(16)]
FEATURED = len(_COLOURS)
"""How many runs get a style when there are more runs than styles. The others are grey."""
GREY = "#C4C9CF"
INK = "#222222"
PARTS = ("#0072B2", "#E69F00", "#009E73", "#999999")

CONFIG: dict[str, Any] = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "gridColor": "#ECEEF0",
        "domainColor": "#777",
        "tickColor": "#777",
    },
    "legend": {"labelFontSize": 11, "labelLimit": 420, "symbolOpacity": 1, "symbolSize": 60},
    "title": {"orient": "bottom", "anchor": "start", "fontSize": 10, "fontWeight": "normal", "color": "#555"},
}


def assign(names: Sequence[str], preferred: Sequence[int], taken: dict[str, int]) -> dict[int, int]:
    """A style for some of `names`, by position. A name keeps the style that it had in earlier charts if it can."""
    chosen = list(preferred if len(names) <= len(STYLES) else preferred[:FEATURED])
    room = range(FEATURED if len(chosen) <= FEATURED else len(STYLES))
    styles: dict[int, int] = {}
    for position in chosen:
        if (style := taken.get(names[position], -1)) in room and style not in styles.values():
            styles[position] = style
    unused = sorted(set(room) - set(styles.values()), key=lambda style: (style in taken.values(), style))
    styles |= dict(zip((position for position in chosen if position not in styles), unused, strict=False))
    for position, style in styles.items():
        taken.setdefault(names[position], style)
    return dict(sorted(styles.items()))
