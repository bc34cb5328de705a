"""The charts, as Vega-Lite. The page and the exported figures draw these same definitions.

A chart has no data of its own. It gets a row for each run, and the parameters `labels`, `styled`, `colours`,
`markers`, `focus`, `xKey` and `logX`. Runs are numbers here, so that no label is ever part of an expression.
"""

from dataclasses import dataclass, field
from typing import Any

from fedsim.report.scales import BYTES, Spec
from fedsim.report.styles import GREY, INK, PARTS, STYLES
from fedsim.report.tables import KINDS, WAYS

_LABEL = "labels[datum.value]"
_IS_STYLED = "indexof(styled, datum.run) >= 0"
_MARKERS_A_LINE = 7


@dataclass
class Chart:
    title: str
    spec: Spec
    notes: list[str] = field(default_factory=list)


def _by_run(parameter: str) -> Spec:
    choices = [{"expr": f"{parameter}[{place}]"} for place in range(len(STYLES))]
    scale = {"domain": {"expr": "styled"}, "range": choices}
    return {"field": "run", "type": "nominal", "scale": scale, "legend": {"labelExpr": _LABEL, "title": None}}


_COLOUR, _MARKER = _by_run("colours"), _by_run("markers")


def _opacity(usual: float) -> Spec:
    return {"value": {"expr": f"focus < 0 || focus == datum.run ? {usual} : {usual * 0.15:g}"}}


def _some_points() -> list[Spec]:
    """The last measured point in each stretch of a line, which includes its end."""
    along = "(logX ? log(datum.x / datum.first) / log(datum.last / datum.first) : datum.x / datum.last)"
    ends = [{"op": "min", "field": "x", "as": "first"}, {"op": "max", "field": "x", "as": "last"}]
    return [
        {"joinaggregate": ends, "groupby": ["run"]},
        {"calculate": f"ceil({along} * {_MARKERS_A_LINE} - datum.run % 4 / 4 - 1e-9)", "as": "stretch"},
        {
            "window": [{"op": "row_number", "as": "place"}],
            "groupby": ["run", "stretch"],
            "sort": [{"field": "index", "order": "descending"}],
        },
        {"filter": "datum.place == 1"},
    ]


def _rule(y: Spec, value: float, text: str) -> Spec:
    label = {"type": "text", "text": text, "x": "width", "align": "left", "dx": 7, "fontSize": 10, "color": INK}
    return {
        "data": {"values": [{"y": value}]},
        "encoding": {"y": y},
        "layer": [{"mark": {"type": "rule", "color": INK, "strokeDash": [5, 4], "strokeWidth": 0.8}}, {"mark": label}],
    }


def lines(key: str, title: str, axis: Spec, rules: dict[str, float], parts: set[str], discrete: bool = False) -> Spec:
    """A line for each run. `parts` may hold "low", for the seeds' band, and "bound".

    With `discrete`, each point is a run of its own: all are marked, and the line breaks at one that is missing.
    The first layer gets its x encoding when the chart is drawn.
    """
    y = {"field": "y", "type": "quantitative", "title": title, **axis}
    least, most = axis["scale"]["domain"]
    drawable = "isValid(datum.y)" + (" && datum.y > 0" if axis["scale"].get("type") == "log" else "")
    columns = {"x": "datum.xs[xKey]", "round": "datum.xs.rounds"}
    columns |= {part: f"datum.{part}s[yKey]" for part in ("y", "low", "high", "bound")}
    order = {"field": "index", "type": "quantitative"}
    marks = {"type": "point", "filled": True, "size": 42, "clip": not discrete, "stroke": "white", "strokeWidth": 0.4}
    layers: list[Spec] = [
        {
            "transform": [{"filter": f"!({_IS_STYLED})"}],
            "mark": {"type": "line", "clip": True, "aria": False},
            "encoding": {
                "detail": {"field": "run", "type": "nominal"},
                "order": order,
                "color": {"value": {"expr": f"focus == datum.run ? '{INK}' : '{GREY}'"}},
                "strokeWidth": {"value": {"expr": "focus == datum.run ? 2 : 0.7"}},
                "opacity": _opacity(1),
            },
        }
    ]
    styled: Spec = {"filter": _IS_STYLED}
    if "low" in parts:
        # A seed that diverged has no upper end, so its band runs to the top of the chart.
        top = {"calculate": f"isValid(datum.high) ? min(datum.high, {most}) : {most}", "as": "top"}
        bottom = {"calculate": f"isValid(datum.low) ? max(datum.low, {least}) : {least}", "as": "bottom"}
        encoding = {"y": {**y, "field": "bottom"}, "y2": {"field": "top"}, "color": _COLOUR}
        layers.append(
            {
                "transform": [styled, {"filter": "isValid(datum.lows[yKey]) && isValid(datum.y)"}, top, bottom],
                "mark": {"type": "rule" if discrete else "area", "clip": True, "aria": False},
                "encoding": {**encoding, "opacity": _opacity(0.8 if discrete else 0.16)},
            }
        )
    if "bound" in parts:
        bounded = [styled, {"filter": "datum.bound > 0"}]
        lone = [{"joinaggregate": [{"op": "count", "as": "n"}], "groupby": ["run"]}, {"filter": "datum.n == 1"}]
        encoding = {"y": {**y, "field": "bound"}, "color": _COLOUR, "opacity": _opacity(0.9)}
        dotted = {"type": "line", "strokeDash": [1.5, 3], "strokeWidth": 1.3, "clip": True, "aria": False}
        tick = {"type": "point", "shape": "stroke", "size": 150, "strokeDash": [1.5, 2], "aria": False}
        layers += [
            {"transform": bounded, "mark": dotted, "encoding": encoding},
            {"transform": bounded + lone, "mark": tick, "encoding": encoding},
        ]
    layers += [
        {
            "transform": [styled],
            "mark": {"type": "line", "strokeWidth": 1.7, "strokeJoin": "round", "clip": True, "aria": False},
            "encoding": {"color": _COLOUR, "order": order, "opacity": _opacity(1)},
        },
        {
            "transform": [styled, *([] if discrete else _some_points()), {"filter": f"datum.y <= {most}"}],
            "mark": {**marks, "clip": False, "aria": False},
            "encoding": {"color": _COLOUR, "shape": _MARKER, "opacity": _opacity(1)},
        },
    ]
    transform = [
        *({"calculate": f"{source} || []", "as": name} for name, source in columns.items()),
        {"calculate": "sequence(0, length(datum.x))", "as": "index"},
        {"flatten": [*columns, "index"]},
        {"filter": "!logX || datum.x > 0"},
        {"calculate": f"{drawable} ? datum.y : null", "as": "y"},
        *([] if discrete else [{"filter": "isValid(datum.y)"}]),
    ]
    return {
        "params": [{"name": "yKey", "value": key}],
        "layer": [
            {"transform": transform, "encoding": {"y": y}, "layer": layers},
            *(_rule(y, value, text) for text, value in rules.items()),
        ],
    }


_RUN = {
    "field": "run",
    "type": "ordinal",
    "title": None,
    "axis": {"labelExpr": _LABEL, "labelLimit": 230, "ticks": False, "domain": False, "labelPadding": 6},
}


def _bars(parts: dict[str, str], x: Spec, shown: str, stacked: bool = True) -> Spec:
    """A bar for each styled run, of the columns `parts` of its traffic."""
    colour = {
        "field": "part",
        "type": "nominal",
        "scale": {"domain": list(parts.values()), "range": PARTS[: len(parts)]},
        "legend": {"orient": "top", "symbolType": "square", "title": None},
    }
    tooltip = [{"field": "label", "title": "run"}, {"field": "part"}, {"field": "value", "format": shown}]
    encoding: dict[str, Any] = {"y": _RUN, "color": colour, "tooltip": tooltip, "order": {"field": "place"}}
    encoding["x"] = {"field": "value", "type": "quantitative", **x}
    if not stacked:
        encoding["yOffset"] = {"field": "place", "type": "ordinal"}
    bars = {
        "transform": [
            {"fold": list(parts)},
            {"calculate": f"indexof({list(parts)}, datum.key)", "as": "place"},
            {"calculate": f"{list(parts.values())}[datum.place]", "as": "part"},
            {"calculate": "labels[datum.run]", "as": "label"},
        ],
        "mark": {"type": "bar", "stroke": "white", "strokeWidth": 0.5, "aria": False},
        "encoding": encoding,
    }
    return {"transform": [{"filter": _IS_STYLED}], "layer": [bars]}


def kinds() -> Chart:
    x = {"title": "share of the bytes, up + down", "axis": {"format": "%", "tickCount": 5}, "scale": {"domain": [0, 1]}}
    return Chart("Where the bytes went", _bars({f"{kind}_share": kind for kind in KINDS}, x, ".1%"))


def nominal() -> Chart:
    x = {"title": "measured bytes / nominal bytes", "axis": {"tickCount": 5}, "stack": None}
    spec = _bars({f"{way}_over_nominal": title for way, title in WAYS.items()}, x, ".3f", stacked=False)
    rule = {"type": "rule", "color": INK, "strokeDash": [5, 4], "strokeWidth": 0.8}
    spec["layer"].append(
        {"data": {"values": [{}]}, "mark": rule, "encoding": {"x": {"datum": 1, "type": "quantitative"}}}
    )
    return Chart("Measured against nominal", spec, ["Nominal: 32 bits a value, fixed-width indices, no frames."])


def workers() -> Chart:
    x = {"title": "bytes per worker, over the whole run", "axis": {**BYTES, "tickCount": 5}}
    spec = _bars({f"{way}_per_worker": title for way, title in WAYS.items()}, x, ",.0f")
    span = {"y": _RUN, "x": {"field": "least_worker", "type": "quantitative"}, "x2": {"field": "most_worker"}}
    spec["layer"].append({"mark": {"type": "rule", "color": INK, "strokeWidth": 2, "aria": False}, "encoding": span})
    return Chart("Bytes per worker", spec, ["Bars: the mean worker. Black: from the least to the most busy."])
