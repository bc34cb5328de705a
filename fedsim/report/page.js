// The page's panels and tables, and how they answer the pointer and the keyboard.
const ERRORS_ONLY = 1;
const HOVER_PIXELS = 40;

const tooltip = document.body.appendChild(element("div", { id: "tooltip", role: "status", hidden: true }));
const ring = document.body.appendChild(element("div", { id: "ring", hidden: true }));

function shown(value) {
  const size = Math.abs(value);
  if (size >= HUGE) return "diverged";
  if (size >= 1e15 || (size && size < 1e-3)) return value.toExponential(3);
  return size >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(5)));
}

class Panel {
  constructor(board, legend, holder, key, ...tools) {
    Object.assign(this, { board, legend, key, stale: true });
    this.saver = element("button", { className: "save", title: "Save as shown", onclick: () => this.save() }, "SVG");
    this.tools = element("div", { className: "tools" }, ...tools, this.saver);
    this.target = element("div", { className: "chart" });
    this.caption = element("figcaption");
    // Vega rewrites its target's attributes, so the frame is what takes the focus.
    this.frame = element("div", {}, this.target);
    this.figure = holder.appendChild(element("figure", {}, this.tools, this.frame, this.caption));
    const seen = (entries) => {
      this.inSight = entries.at(-1).isIntersecting;
      if (this.stale) this.draw();
    };
    new IntersectionObserver(seen, { rootMargin: "400px" }).observe(this.figure);
  }

  async draw(evenUnseen = false) {
    this.stale = !(this.inSight || evenUnseen);
    if (this.stale) return;
    const width = this.figure.clientWidth || 520;
    const spec = this.spec(theme(), width, false);
    const options = { actions: false, logLevel: ERRORS_ONLY, renderer: this.legend.visible.length > 40 ? "canvas" : "svg", tooltip: { theme: darkness.matches ? "dark" : "light" } };
    this.saver.disabled = !spec;
    this.caption.textContent = spec ? this.notes.filter(Boolean).join(" ") : "";
    const reason = this.legend.visible.length ? "None of the runs that are shown has a point on these axes." : "No run is shown. Choose one above, or show all.";
    this.drawn = Promise.resolve(this.drawn).then((earlier) => {
      earlier?.finalize();
      this.target.replaceChildren(...(spec ? [] : [element("p", { className: "empty" }, reason)]));
      return spec && vegaEmbed(this.target, { ...spec, width, autosize: { type: this.fit, contains: "padding" } }, options);
    });
    await this.drawn;
  }

  async save() {
    const { view, finalize } = await vegaEmbed(element("div"), { ...this.spec(LIGHT, 520, true), width: 440 }, { actions: false, logLevel: ERRORS_ONLY });
    const href = URL.createObjectURL(new Blob([await view.toSVG()], { type: "image/svg+xml" }));
    element("a", { href, download: `${this.name}.svg` }).click();
    finalize();
  }
}

class BarPanel extends Panel {
  fit = "fit-x";

  constructor(board, legend, holder, key) {
    super(board, legend, holder, key, element("b", {}, board.bars[key].title));
    this.name = key;
  }

  get notes() {
    const others = this.legend.visible.length - this.legend.styled.size;
    return [this.board.bars[this.key].note, others && `${others} other runs are left out.`];
  }

  spec(theme, width) {
    const runs = [...this.legend.styled.keys()].sort((a, b) => a - b);
    return runs.length ? { ...barSpec({ bars: this.board.bars[this.key], runs, labels: this.board.labels, theme, width }), height: 24 * runs.length } : null;
  }
}

class LinePanel extends Panel {
  fit = "fit";

  constructor(board, legend, holder, key, axis) {
    super(board, legend, holder, key);
    this.axis = axis;
    const choice = (name, axes, ariaLabel) => {
      const options = Object.entries(axes).map(([value, { title }]) => new Option(title, value, false, value === this[name]));
      return element("select", { ariaLabel, onchange: (event) => ((this[name] = event.target.value), this.draw()) }, ...options);
    };
    // Once the reader has chosen a scale, it outlasts a change of axis.
    this.log = element("input", { type: "checkbox", onchange: () => ((this.scale = this.log.checked ? "log" : "linear"), this.draw()) });
    this.tools.prepend(choice("key", board.ys, "Vertical axis"), "vs", choice("axis", board.xs, "Horizontal axis"), element("label", {}, this.log, "log x"));
    Object.assign(this.frame, {
      tabIndex: 0,
      role: "application",
      ariaLabel: "Chart. The arrow keys go from point to point and from run to run.",
      onpointermove: (event) => this.hover(event),
      onpointerleave: () => this.point(),
      onblur: () => this.point(),
      onkeydown: (event) => this.step(event),
    });
  }

  get name() {
    return `${this.key}-vs-${this.axis}`;
  }

  get notes() {
    const others = this.legend.visible.length - this.legend.styled.size;
    const some = (test) => this.lines.some((line) => line.some(test));
    const failures = new Set(this.ends.filter((end) => end.failed).map((end) => end.outcome));
    const band = this.board.discrete ? "Median over seeds, and their range." : "Line: the median over seeds. Band: every seed, as far as it ran.";
    return [
      some((point) => "top" in point) && band,
      failures.size && `×: ${[...failures].join(" or ")}.`,
      some((point) => point.bound > 0) && "Dotted: the theorem's bound.",
      this.board.ys[this.key].note,
      this.legend.visible.some((run) => this.board.curves[this.key][this.axis][run]?.thinned) && "Drawn through some of the measured points.",
      others && `Grey: ${others} other runs.`,
    ];
  }

  spec(theme, width, legend) {
    const { xs, ys, curves, labels, discrete } = this.board;
    const [x, y] = [{ ...xs[this.axis], scale: this.scale ?? xs[this.axis].scale }, ys[this.key]];
    this.log.checked = x.scale === "log";
    const own = curves[this.key][this.axis];
    const found = this.legend.visible.filter((run) => own[run]).map((run) => points(own[run], run, x, y));
    const lines = (this.lines = found.map(([line]) => line).filter((line) => line.length));
    const ends = (this.ends = found.flatMap(([, ends]) => ends));
    if (!lines.some((line) => line.some((point) => point.at !== null))) return null;
    return { ...lineSpec({ lines, ends, x, y, discrete, labels, theme, width, legend, styled: this.legend.styled }), height: 320 };
  }

  // What answers: a curve's own points and its seeds' ends, never the line between them.
  stops(line) {
    const inside = (point) => point.at !== null && point.at <= this.board.ys[this.key].limits[1];
    return [...line.filter(inside), ...this.ends.filter((end) => end.run === line[0].run).sort((a, b) => a.x - b.x)];
  }

  onScreen(view) {
    const box = this.target.getBoundingClientRect();
    const [left, top] = [box.left + view.origin()[0] + view.padding().left, box.top + view.origin()[1] + view.padding().top];
    return (point) => [left + view.scale("x")(point.x), top + view.scale("y")(point.at)];
  }

  async hover(event) {
    const view = (await this.drawn)?.view;
    if (!view) return;
    const place = this.onScreen(view);
    let best = { distance: HOVER_PIXELS };
    for (const point of this.lines.flatMap((line) => this.stops(line))) {
      const [left, top] = place(point);
      const distance = Math.hypot(left - event.clientX, top - event.clientY) + (this.legend.styled.has(point.run) ? 0 : 4);
      if (distance < best.distance) best = { distance, point };
    }
    await this.point(best.point);
  }

  step(event) {
    if (event.key === "Escape") return this.point();
    const along = { ArrowRight: 1, ArrowLeft: -1, End: Infinity, Home: -Infinity }[event.key];
    const across = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const runs = this.lines.map((line) => this.stops(line)).filter((stops) => stops.length);
    if (!(along || across) || !runs.length) return;
    event.preventDefault();
    const now = runs.findIndex((stops) => stops.includes(this.current));
    const stops = now < 0 ? runs[0] : runs.at((now + (across ?? 0)) % runs.length);
    const place = (now < 0 ? -1 : runs[now].indexOf(this.current)) + (along ?? 0);
    this.point(stops[Math.max(0, Math.min(place, stops.length - 1))]);
  }

  facts(point) {
    const { xs, ys, curves } = this.board;
    const curve = curves[this.key][this.axis][point.run];
    const seeds = "low" in curve && curve.ends?.map(([x]) => x);
    const rounds = !("low" in curve) && this.axis !== "rounds" && arrays[curves[this.key].rounds?.[point.run].x]?.[point.index];
    return [
      "seed" in point && [`seed ${point.seed} ends`, point.outcome],
      [ys[this.key].title + ("low" in point ? ", median" : ""), shown(point.y)],
      "low" in point && ["range over seeds", `${shown(point.low)} to ${shown(point.high)}`],
      point.bound > 0 && ["theorem's bound", shown(point.bound)],
      [xs[this.axis].title, shown(point.x)],
      typeof rounds === "number" && ["rounds", shown(rounds)],
      seeds && ["the seeds end at", `${shown(Math.min(...seeds))} to ${shown(Math.max(...seeds))}`],
    ].filter(Boolean);
  }

  async point(point) {
    this.current = point;
    const view = (await this.drawn)?.view;
    tooltip.hidden = ring.hidden = !(point && view);
    const grey = point && !this.legend.styled.has(point.run) ? point.run : -1;
    if (view && view.signal("focus") !== grey) this.focus(grey);
    if (tooltip.hidden) return;
    const lines = this.facts(point).map(([name, value]) => element("div", {}, element("span", {}, `${name}: `), value));
    tooltip.replaceChildren(element("b", {}, this.board.labels[point.run]), ...lines);
    const [left, top] = this.onScreen(view)(point);
    ring.style.translate = `${left}px ${top}px`;
    const beside = left + tooltip.offsetWidth + 30 > innerWidth ? -tooltip.offsetWidth - 14 : 14;
    tooltip.style.translate = `${Math.max(0, left + beside)}px ${Math.max(0, top - tooltip.offsetHeight - 8)}px`;
  }

  async focus(run) {
    if (this.inSight) (await this.drawn)?.view.signal("focus", run).runAsync();
  }
}

const everyPanel = [];

function fill(section) {
  const board = boards[section.id];
  const redraw = () => panels.forEach((panel) => panel.draw());
  const legend = new Legend(board, section.querySelector(".legend"), redraw, (run) => panels.forEach((panel) => panel.focus?.(run)));
  const panels = [
    ...board.panels.map(([key, axis]) => new LinePanel(board, legend, section.querySelector(".lines"), key, axis)),
    ...Object.keys(board.bars).map((key) => new BarPanel(board, legend, section.querySelector(key === "time" ? ".timing" : ".bars"), key)),
  ];
  everyPanel.push(...panels);
}

for (const section of document.querySelectorAll("details.section")) {
  if (section.open) fill(section);
  else section.addEventListener("toggle", () => fill(section), { once: true });
}
for (const link of document.querySelectorAll(".overview a")) {
  link.onclick = () => (document.getElementById(link.hash.slice(1)).open = true);
}

// A heading sorts its table, and a second time reverses it. Rows that are not ranked stay last.
for (const heading of document.querySelectorAll("th")) {
  heading.onclick = () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (a, b) => {
      const [x, y] = [a, b].map((row) => row.cells[heading.cellIndex]);
      if (!heading.matches(".n")) return x.firstChild?.textContent.localeCompare(y.firstChild?.textContent, "en", { numeric: true });
      return (x.dataset.value ?? Infinity) - (y.dataset.value ?? Infinity) || 0;
    };
    body.append(...[...body.rows].sort((a, b) => a.matches(".faint") - b.matches(".faint") || sign * order(a, b)));
  };
}

// The legend sticks to the top of the window, and must not cover what the keyboard has reached.
addEventListener("focusin", ({ target }) => {
  const legend = target.closest("details.section")?.querySelector(".legend");
  if (!target.matches(":focus-visible") || !legend || legend.contains(target)) return;
  requestAnimationFrame(() => {
    const [cover, box] = [legend, target].map((node) => node.getBoundingClientRect());
    if (box.top < cover.bottom && legend.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_FOLLOWING) scrollBy(0, box.top - cover.bottom - 8);
  });
});

const redrawAll = () => new Set(everyPanel.map((panel) => panel.legend)).forEach((legend) => legend.show(true, []));
let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) redrawAll();
  width = innerWidth;
});
darkness.addEventListener("change", redrawAll);

// Charts in sight are drawn at once, and the first of the rest one by one, so that they are there when printed.
for (const panel of everyPanel.filter((panel) => panel.board.labels.length <= 40).slice(0, 40)) {
  await new Promise((resume) => setTimeout(resume, 30));
  if (panel.stale) await panel.draw(true);
}
await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume, 50)));
await Promise.all(everyPanel.map((panel) => panel.drawn));
document.body.dataset.drawn = true;
