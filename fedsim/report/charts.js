// Vega-Lite for the charts of boards.py. Runs are numbers here, so that no label is ever part of an expression.
const { boards, arrays, styles, parts } = JSON.parse(document.getElementById("report-data").textContent);
const HUGE = 1e300;
const MARKERS_A_LINE = 7;
const LIGHT = { ink: "#222222", grid: "#ECEEF0", grey: "#C4C9CF", paper: "#FFFFFF", colour: "colour" };
const DARK = { ink: "#E3E6E9", grid: "#2B3036", grey: "#555D66", paper: "#16191C", colour: "on_dark" };
const CROSS = "M-1,-1L1,1M-1,1L1,-1";

const EXTREME = "abs(datum.value) >= 1e6 || (datum.value != 0 && abs(datum.value) < 1e-3)";
const POWER = "replace(format(datum.value, '.2~e'), '+', '')";
const BYTES = "replace(format(datum.value, '.4~s'), /([kMGTP]?)$/, ' $1B')";

function decades(least, most, count) {
  const [first, last] = [Math.ceil(Math.log10(least)), Math.floor(Math.log10(most))];
  const step = Math.max(1, Math.ceil((last - first + 1) / count));
  const powers = Array.from({ length: Math.max(0, last - first + 1) }, (_, place) => first + place);
  return powers.filter((power) => power % step === 0).map((power) => Number(`1e${power}`));
}

function ticks({ scale, limits: [least, most], threshold }) {
  if (scale === "symlog") return [...decades(threshold, -least, 5).map((tick) => -tick), 0, ...decades(threshold, most, 5)];
  if (scale !== "log" || most < 8 * least) return undefined;
  if (most > 1000 * least) return decades(least, most, 8);
  const digits = most > 100 * least ? [1, 3] : [1, 2, 5];
  return decades(least / 10, most, 9).flatMap((decade) => digits.map((digit) => digit * decade));
}

function position(field, axis, tickCount) {
  const values = axis.ticks ?? (axis.limits && ticks(axis));
  const tiny = axis.scale === "log" && axis.limits?.[0] < 1e-4;
  const labelExpr = axis.unit ? BYTES : tiny ? POWER : `${EXTREME} ? ${POWER} : format(datum.value, ',.4~g')`;
  const scale = { type: axis.scale, nice: false, ...(axis.limits && { domain: axis.limits }) };
  if (axis.scale === "symlog") scale.constant = axis.threshold / 2;
  const marks = values ? { values, tickCount: 1000 } : { tickCount };
  return { field, type: "quantitative", title: axis.title, scale, axis: { ...marks, labelExpr, labelOverlap: "greedy", labelSeparation: 6, labelFlush: false } };
}

function config({ ink, grid, paper }) {
  return {
    font: "Helvetica, Arial, 'Liberation Sans', sans-serif",
    background: paper,
    view: { stroke: null },
    mark: { aria: false },
    axis: { labelFontSize: 11, titleFontSize: 12, titleFontWeight: "normal", titlePadding: 8, gridColor: grid, labelColor: ink, titleColor: ink, domainColor: "#888", tickColor: "#888" },
    legend: { labelFontSize: 11, labelLimit: 420, labelColor: ink, symbolOpacity: 1, symbolSize: 60, title: null },
  };
}

function rules(channel, encoding, axis, { ink }) {
  const place = channel === "y" ? { x: 4, dy: -6 } : { y: 6, dx: -4, align: "right" };
  return Object.entries(axis.rules).map(([text, value]) => ({
    data: { values: [{ [encoding.field]: value }] },
    encoding: { [channel]: encoding },
    layer: [
      { mark: { type: "rule", color: ink, strokeDash: [5, 4], strokeWidth: 0.8 } },
      { mark: { type: "text", text, align: "left", fontSize: 10, color: ink, ...place } },
    ],
  }));
}

// A curve's points as they are, and `top`, `bottom` and `at` as they can be drawn within the axis.
function points(curve, run, x, y) {
  const [least, most] = y.limits;
  const within = (value) => Math.min(Math.max(value, least), most);
  const near = (value) => (y.scale === "log" ? value : Math.min(Math.max(value, least - 99 * (most - least)), most + 99 * (most - least)));
  const drawable = (value) => value !== null && Math.abs(value) < HUGE && (y.scale !== "log" || value > 0);
  const line = arrays[curve.x].map((value, index) => {
    const [median, low, high, bound] = ["y", "low", "high", "bound"].map((part) => arrays[curve[part]]?.[index] ?? null);
    const band = low === null ? {} : { low, high, bottom: within(low), top: within(high) };
    return { run, index, x: value, y: median, at: drawable(median) ? near(median) : null, bound, ...band };
  });
  const ends = (curve.ends ?? []).map(([x, y, seed, outcome, failed]) => ({ run, x, y, at: within(y), seed, outcome, failed }));
  return [line, ends].map((list) => list.filter((point) => x.scale !== "log" || point.x > 0));
}

// The last point in each stretch of a line, which includes its end.
function marked(line, log) {
  const along = (point) => (log ? Math.log(point.x) : point.x);
  const length = line.length && along(line.at(-1)) - along(line[0]);
  const stretch = (point) => Math.ceil(((along(point) - along(line[0])) / (length || 1)) * MARKERS_A_LINE - (point.run % 4) / 4 - 1e-9);
  return line.filter((point, place) => place === line.length - 1 || stretch(point) !== stretch(line[place + 1]));
}

function lineSpec({ lines, ends, x, y, discrete, styled, labels, theme, width, legend }) {
  const runs = [...styled.keys()].sort((a, b) => a - b);
  const byRun = (part, shown) => ({
    field: "run",
    type: "nominal",
    scale: { domain: runs, range: runs.map((run) => part(styles[styled.get(run)])) },
    legend: shown ? { labelExpr: "labels[datum.value]" } : null,
  });
  const color = byRun((style) => style[theme.colour], legend);
  const opacity = (usual) => ({ value: { expr: `focus < 0 || focus == datum.run ? ${usual} : ${usual * 0.15}` } });
  const [own, others] = [true, false].map((has) => lines.filter((line) => styled.has(line[0].run) === has));
  const drawn = (line) => line.filter((point) => point.at !== null);
  const spread = [...lines.flat().map((point) => point.x), ...Object.values(x.rules)];
  const [least, most] = [Math.min, Math.max].map((pick) => spread.reduce((a, b) => pick(a, b)));
  const limits = [x.scale === "log" || discrete ? least : 0, most];
  const [across, up] = [position("x", { ...x, limits }, width < 450 ? 4 : 6), position("at", y, 6)];
  if (discrete) across.scale.padding = 12;
  const order = { field: "index", type: "quantitative" };
  const layer = (name, values, mark, encoding) => values.length && { name, data: { values }, mark, encoding: { x: across, y: up, ...encoding } };
  const bounded = own.map((line) => line.filter((point) => point.bound > 0));
  const bound = { y: { ...up, field: "bound" }, color, opacity: opacity(0.9) };
  const band = { y: { ...up, field: "bottom" }, y2: { field: "top" }, color };
  const banded = own.flat().filter((point) => "top" in point);
  const inside = (point) => point.at >= y.limits[0] && point.at <= y.limits[1];
  const layers = [
    layer("others", (discrete ? others : others.map(drawn)).flat(), { type: "line", clip: true }, {
      order,
      detail: { field: "run", type: "nominal" },
      color: { value: { expr: `focus == datum.run ? '${theme.ink}' : '${theme.grey}'` } },
      strokeWidth: { value: { expr: "focus == datum.run ? 2 : 0.7" } },
    }),
    layer("bands", banded, { type: discrete ? "rule" : "area", clip: true }, { ...band, opacity: opacity(discrete ? 0.8 : 0.16) }),
    // The edges show a seed that went on alone, where the band has no height.
    ...(discrete ? [] : ["top", "bottom"]).map((field) =>
      layer(field, banded, { type: "line", strokeWidth: 0.5, clip: true }, { y: { ...up, field }, color, opacity: opacity(0.5) }),
    ),
    layer("bounds", bounded.flat(), { type: "line", strokeDash: [1.5, 3], strokeWidth: 1.3, clip: true }, bound),
    layer("lone_bounds", bounded.filter((line) => line.length === 1).flat(), { type: "point", shape: "stroke", size: 150, strokeDash: [1.5, 2] }, bound),
    layer("lines", (discrete ? own : own.map(drawn)).flat(), { type: "line", strokeWidth: 1.7, strokeJoin: "round", clip: true }, { color, order, opacity: opacity(1) }),
    layer("markers", own.flatMap((line) => (discrete ? drawn(line) : marked(drawn(line), x.scale === "log"))).filter(inside), { type: "point", filled: true, size: 42, stroke: theme.paper, strokeWidth: 0.4 }, { color, shape: byRun((style) => style.shape, legend), opacity: opacity(1) }),
    layer("failures", ends.filter((end) => end.failed && styled.has(end.run)), { type: "point", shape: CROSS, size: 70, strokeWidth: 1.6 }, { color, opacity: opacity(1) }),
  ];
  const params = [{ name: "focus", value: -1 }, { name: "labels", value: labels }];
  return { params, config: config(theme), layer: [...layers.filter(Boolean), ...rules("y", up, y, theme), ...rules("x", across, x, theme)] };
}

function barSpec({ bars, runs, labels, theme, width }) {
  const names = Object.keys(bars.parts);
  const values = runs.flatMap((run) => names.map((part, place) => ({ run, label: labels[run], part, place, value: bars.parts[part][run] })));
  const x = { ...position("value", bars.axis, width < 450 ? 3 : 5), ...(bars.stacked ? {} : { stack: null }) };
  const y = { field: "run", type: "ordinal", title: null, axis: { labelExpr: "labels[datum.value]", labelLimit: width * 0.4, ticks: false, domain: false, labelPadding: 6 } };
  const encoding = {
    x,
    y,
    color: { field: "part", type: "nominal", scale: { domain: names, range: parts }, legend: { orient: "top", symbolType: "square", columns: width < 520 ? 2 : 4 } },
    order: { field: "place" },
    tooltip: [{ field: "label", title: "run" }, { field: "part" }, { field: "value", format: ",.4~r" }],
    ...(bars.stacked ? {} : { yOffset: { field: "place", type: "ordinal" } }),
  };
  const layer = [{ data: { values }, mark: { type: "bar", stroke: theme.paper, strokeWidth: 0.5 }, encoding }, ...rules("x", x, bars.axis, theme)];
  if (bars.spans) {
    const spans = runs.map((run) => ({ run, value: bars.spans[run][0], most: bars.spans[run][1] }));
    layer.push({ data: { values: spans }, mark: { type: "rule", color: theme.ink, strokeWidth: 2 }, encoding: { x, y, x2: { field: "most" } } });
  }
  return { params: [{ name: "labels", value: labels }], config: config(theme), layer };
}
