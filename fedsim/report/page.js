// Draws the charts that fedsim/report/charts.py defines, with a legend that all of a section's charts share.
const { boards, styles, grey, config } = JSON.parse(document.getElementById("report-data").textContent);
const ERRORS_ONLY = 1;
const HOVER_PIXELS = 40;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const tooltip = document.body.appendChild(element("div", { id: "tooltip", hidden: true }));
const ring = document.body.appendChild(element("div", { id: "ring", hidden: true }));

function shown(value) {
  const size = Math.abs(value);
  if (value === null) return "diverged";
  if (size >= 1e15 || (size && size < 1e-3)) return value.toExponential(3);
  return size >= 1000 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(5)));
}

function swatch(style) {
  const [colour, marker] = styles[style] ?? [grey, ""];
  const holder = element("span");
  holder.innerHTML = `<svg viewBox="-13 -6 26 12" aria-hidden="true"><path d="M-13,0H13" stroke="${colour}" stroke-width="2"/><path d="${marker}" transform="scale(4)" fill="${colour}"/></svg>`;
  return holder;
}

class Legend {
  constructor(board, holder, changed, focused) {
    Object.assign(this, { board, changed, hidden: new Set(), query: "" });
    const all = board.labels.map((_, run) => run);
    this.order = [...all.filter((run) => run in board.styled), ...all.filter((run) => !(run in board.styled))];
    this.buttons = all.map((run) =>
      element("button", {
        onclick: () => this.show(this.hidden.has(run), [run]),
        ondblclick: () => (this.show(false, all), this.show(true, [run])),
        onpointerenter: () => focused(this.hidden.has(run) ? -1 : run),
        onpointerleave: () => focused(-1),
      }),
    );
    const tools = element("div", { className: "tools" }, "Click a run to hide it; double-click to see it alone.");
    tools.append(element("button", { onclick: () => this.show(true, all) }, "Show all"));
    if (all.length > 8) {
      const oninput = (event) => ((this.query = event.target.value), this.show(true, []));
      tools.append(element("input", { type: "search", placeholder: "Filter runs", ariaLabel: "Filter runs", oninput }));
    }
    holder.append(tools, element("div", { className: "runs" }, ...this.order.map((run) => this.buttons[run])));
    this.update();
  }

  show(visible, runs) {
    for (const run of runs) this.hidden[visible ? "delete" : "add"](run);
    this.update();
    clearTimeout(this.pending);
    this.pending = setTimeout(this.changed, 120);
  }

  update() {
    const { labels, styled } = this.board;
    const words = this.query.toLowerCase().split(/\s+/);
    const matches = (run) => words.every((word) => labels[run].toLowerCase().includes(word));
    this.visible = labels.map((_, run) => run).filter((run) => matches(run) && !this.hidden.has(run));
    this.styled = new Map(this.visible.filter((run) => run in styled).map((run) => [run, styled[run]]));
    // Once few runs are left, the grey ones get the styles that are free.
    if (this.visible.length <= styles.length) {
      const free = styles.map((_, style) => style).filter((style) => ![...this.styled.values()].includes(style));
      for (const run of this.visible) if (!this.styled.has(run)) this.styled.set(run, free.shift());
    }
    this.buttons.forEach((button, run) => {
      button.replaceChildren(swatch(this.styled.get(run) ?? styled[run]), labels[run]);
      button.hidden = !matches(run);
      button.ariaPressed = !this.hidden.has(run);
    });
  }
}

class Panel {
  constructor(board, legend, holder, key, axis) {
    Object.assign(this, { board, legend, key, axis });
    const tools = element("div", { className: "tools" });
    if (axis) {
      const choice = (name, choices) => {
        const options = Object.entries(choices).map(([value, { title }]) => new Option(title, value, false, value === this[name]));
        const onchange = (event) => {
          this[name] = event.target.value;
          if (name === "axis") this.log.checked = board.axes[this.axis].scale.type === "log";
          this.draw();
        };
        return element("select", { ariaLabel: name === "axis" ? "Horizontal axis" : "Vertical axis", onchange }, ...options);
      };
      this.log = element("input", { type: "checkbox", checked: board.axes[axis].scale.type === "log", onchange: () => this.draw() });
      tools.append(choice("key", board.lines), "against", choice("axis", board.axes), element("label", {}, this.log, "log"));
    } else {
      tools.append(element("b", {}, this.chart.title));
    }
    tools.append(element("button", { className: "save", title: "Save as shown", onclick: () => this.save() }, "SVG"));
    this.target = element("div", { className: "chart" });
    if (axis) Object.assign(this.target, { onpointermove: (event) => this.hover(event), onpointerleave: () => this.hover() });
    this.caption = element("figcaption");
    this.figure = element("figure", {}, tools, element("div", {}, this.target), this.caption);
    holder.append(this.figure);
    new IntersectionObserver(
      (entries) => {
        this.inSight = entries.at(-1).isIntersecting;
        if (this.stale) this.draw();
      },
      { rootMargin: "400px" },
    ).observe(this.figure);
    this.stale = true;
  }

  get chart() {
    return (this.axis ? this.board.lines : this.board.bars)[this.key];
  }

  get notes() {
    const others = this.legend.visible.length - this.legend.styled.size;
    const rest = this.axis ? `Grey: ${others} other runs.` : `${others} other runs are left out.`;
    return [...this.chart.notes, ...(others ? [rest] : [])];
  }

  // As `standalone` in figures.py, but with the reader's choices.
  assemble() {
    const { board, legend, axis } = this;
    const spec = structuredClone(this.chart.spec);
    const logX = Boolean(this.log?.checked);
    if (axis) {
      const x = (spec.layer[0].encoding.x = structuredClone(board.axes[axis]));
      x.scale = { ...x.scale, type: logX ? "log" : "linear" };
      if (logX) delete x.scale.zero;
    }
    const styled = [...legend.styled.keys()].sort((a, b) => a - b);
    const [colours, markers] = [0, 1].map((part) => styled.map((run) => styles[legend.styled.get(run)][part]));
    const values = { labels: board.labels, styled, colours, markers, focus: -1, xKey: axis ?? "", logX };
    const params = [...(spec.params ?? []), ...Object.entries(values).map(([name, value]) => ({ name, value }))];
    return { width: 340, height: axis ? 230 : 24 * styled.length, ...spec, params, config, data: { values: legend.visible.map((run) => board.rows[run]) } };
  }

  // Only measured points answer, never the line between them.
  nearest(view, left, top) {
    const [x, y] = [view.scale("x"), view.scale("y")];
    let best = { distance: HOVER_PIXELS };
    for (const run of this.legend.visible) {
      const row = this.board.rows[run];
      row.ys[this.key]?.forEach((value, index) => {
        const at = [x(row.xs[this.axis][index]), y(value)];
        const distance = Math.hypot(at[0] - left, at[1] - top) + (this.legend.styled.has(run) ? 0 : 4);
        if (value !== null && at[1] >= 0 && distance < best.distance) best = { distance, at, row, index };
      });
    }
    return best;
  }

  async hover(event) {
    const view = (await this.drawn)?.view;
    if (!view) return;
    const box = this.target.getBoundingClientRect();
    const origin = [box.left + view.origin()[0] + view.padding().left, box.top + view.origin()[1] + view.padding().top];
    const { at, row, index } = event ? this.nearest(view, event.clientX - origin[0], event.clientY - origin[1]) : {};
    tooltip.hidden = ring.hidden = !row;
    const grey = row && !this.legend.styled.has(row.run) ? row.run : -1;
    if (view.signal("focus") !== grey) this.focus(grey);
    if (!row) return;
    const read = (part, key = this.key) => row[part][key]?.[index];
    const facts = [
      [this.chart.title, shown(read("ys"))],
      read("lows") !== undefined && ["range over seeds", `${shown(read("lows"))} to ${shown(read("highs"))}`],
      read("bounds") != null && ["theorem's bound", shown(read("bounds"))],
      [this.board.axes[this.axis].title, shown(read("xs", this.axis))],
      row.xs.rounds && this.axis !== "rounds" && ["rounds", shown(read("xs", "rounds"))],
    ];
    const lines = facts.filter(Boolean).map(([name, value]) => element("div", {}, element("span", {}, `${name}: `), value));
    tooltip.replaceChildren(element("b", {}, this.board.labels[row.run]), ...lines);
    const [left, top] = [origin[0] + at[0], origin[1] + at[1]];
    ring.style.translate = `${left}px ${top}px`;
    const beside = left + tooltip.offsetWidth + 30 > innerWidth ? -tooltip.offsetWidth - 14 : 14;
    tooltip.style.translate = `${Math.max(0, left + beside)}px ${Math.max(0, top - tooltip.offsetHeight - 8)}px`;
  }

  async draw(evenUnseen = false) {
    this.stale = !(this.inSight || evenUnseen);
    if (this.stale) return;
    const spec = { ...this.assemble(), width: this.figure.clientWidth || 520 };
    // Vega warns of every layer that has no data, such as the grey runs' when there are none.
    const options = { actions: false, logLevel: ERRORS_ONLY, renderer: this.legend.visible.length > 40 ? "canvas" : "svg" };
    if (this.axis) {
      spec.height = 320;
      options.patch = (compiled) => ({ ...compiled, legends: [] });
    }
    spec.autosize = { type: this.axis ? "fit" : "fit-x", contains: "padding" };
    this.caption.textContent = this.notes.join(" ");
    this.drawn = Promise.resolve(this.drawn).then(async (earlier) => {
      earlier?.finalize();
      this.target.replaceChildren();
      return this.legend.visible.length ? vegaEmbed(this.target, spec, options) : null;
    });
    await this.drawn;
  }

  async focus(run) {
    if (this.axis && this.inSight) (await this.drawn)?.view.signal("focus", run).runAsync();
  }

  async save() {
    const spec = { ...this.assemble(), ...(this.notes.length ? { title: { text: this.notes } } : {}) };
    const { view, finalize } = await vegaEmbed(element("div"), spec, { actions: false, logLevel: ERRORS_ONLY });
    const href = URL.createObjectURL(new Blob([await view.toSVG()], { type: "image/svg+xml" }));
    element("a", { href, download: this.axis ? `${this.key}-vs-${this.axis}.svg` : `${this.key}.svg` }).click();
    finalize();
  }
}

const everyPanel = [];

function fill(section) {
  const board = boards[section.id];
  const panels = [];
  const redraw = () => panels.forEach((panel) => panel.draw());
  const legend = new Legend(board, section.querySelector(".legend"), redraw, (run) => panels.forEach((panel) => panel.focus(run)));
  for (const [key, axis] of board.panels) panels.push(new Panel(board, legend, section.querySelector(".lines"), key, axis));
  for (const key in board.bars) panels.push(new Panel(board, legend, section.querySelector(".bars"), key));
  everyPanel.push(...panels);
}

for (const section of document.querySelectorAll("details.section")) {
  if (section.open) fill(section);
  else section.addEventListener("toggle", () => fill(section), { once: true });
}
for (const link of document.querySelectorAll(".overview a")) {
  link.onclick = () => (document.getElementById(link.hash.slice(1)).open = true);
}

// A click on a heading sorts its table, and a second click reverses it. Rows that are not ranked stay last.
for (const heading of document.querySelectorAll("th")) {
  heading.onclick = () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (a, b) => {
      const [x, y] = [a, b].map((row) => row.cells[heading.cellIndex]);
      if (!heading.matches(".n")) return x.textContent.localeCompare(y.textContent, "en", { numeric: true });
      return (x.dataset.value ?? Infinity) - (y.dataset.value ?? Infinity) || 0;
    };
    body.append(...[...body.rows].sort((a, b) => a.matches(".faint") - b.matches(".faint") || sign * order(a, b)));
  };
}

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) everyPanel.forEach((panel) => panel.legend.show(true, []));
  width = innerWidth;
});

// Charts in sight are drawn at once, and the first of the rest one by one, so that they are there when printed.
for (const panel of everyPanel.filter((panel) => panel.board.labels.length <= 40).slice(0, 40)) {
  await new Promise((resume) => setTimeout(resume, 30));
  if (panel.stale) await panel.draw(true);
}
await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume, 50)));
await Promise.all(everyPanel.map((panel) => panel.drawn));
document.body.dataset.drawn = true;
