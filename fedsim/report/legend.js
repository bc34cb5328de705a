// The legend that all of a section's charts share: it hides, isolates and filters runs.
const darkness = matchMedia("screen and (prefers-color-scheme: dark)");
const theme = () => (darkness.matches ? DARK : LIGHT);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(style) {
  const colour = style?.[theme().colour] ?? theme().grey;
  const holder = element("span");
  holder.innerHTML = `<svg viewBox="-13 -6 26 12" aria-hidden="true"><path d="M-13,0H13" stroke="${colour}" stroke-width="2"/><path d="${style?.shape ?? ""}" transform="scale(4)" fill="${colour}"/></svg>`;
  return holder;
}

// A word that some label has in full picks only those, so that "diana" leaves out "rand_diana", and "k=2" "k=20".
function picker(word, labels) {
  const whole = new RegExp(`(?<![\\w-])${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![\\w-]|\\.\\d)`, "i");
  return labels.some((label) => whole.test(label)) ? (label) => whole.test(label) : (label) => label.toLowerCase().includes(word.toLowerCase());
}

class Legend {
  constructor(board, holder, changed, focused) {
    Object.assign(this, { board, changed, hidden: new Set() });
    const all = board.labels.map((_, run) => run);
    const isolate = (run) => (this.show(false, all), this.show(true, [run]));
    this.buttons = all.map((run) =>
      element("button", {
        tabIndex: -1,
        onclick: (event) => (event.shiftKey ? isolate(run) : this.show(this.hidden.has(run), [run])),
        ondblclick: () => isolate(run),
        onkeydown: (event) => (event.key === "Enter" && event.shiftKey ? (event.preventDefault(), isolate(run)) : this.move(event)),
        onpointerenter: () => focused(this.hidden.has(run) ? -1 : run),
        onpointerleave: () => focused(-1),
      }),
    );
    this.ordered = [...all.filter((run) => run in board.styled), ...all.filter((run) => !(run in board.styled))].map((run) => this.buttons[run]);
    this.filter = element("input", { type: "search", placeholder: "Filter runs", ariaLabel: "Filter runs", oninput: () => this.show(true, []) });
    const reset = element("button", { onclick: () => ((this.filter.value = ""), this.show(true, all)) }, "Show all");
    const hint = "Click a run to hide it. Double-click or Shift+Enter shows it alone.";
    const runs = element("div", { className: all.length > styles.length ? "runs long" : "runs", role: "toolbar", ariaLabel: "Runs" }, ...this.ordered);
    holder.append(element("div", { className: "tools" }, this.filter, reset, hint), runs);
    this.update();
  }

  // A long legend is one stop for Tab. The arrow keys move within any.
  move(event) {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const listed = this.ordered.filter((button) => !button.hidden);
    listed[listed.indexOf(event.target) + step]?.focus();
  }

  show(visible, runs) {
    for (const run of runs) this.hidden[visible ? "delete" : "add"](run);
    this.update();
    clearTimeout(this.pending);
    this.pending = setTimeout(this.changed, 120);
  }

  update() {
    const { labels, styled } = this.board;
    const pickers = this.filter.value.split(/\s+/).filter(Boolean).map((word) => picker(word, labels));
    const matches = (run) => pickers.every((picks) => picks(labels[run]));
    this.visible = labels.map((_, run) => run).filter((run) => matches(run) && !this.hidden.has(run));
    this.styled = new Map(this.visible.filter((run) => run in styled).map((run) => [run, styled[run]]));
    // Once few runs are left, the grey ones get the styles that are free.
    if (this.visible.length <= styles.length) {
      const free = styles.map((_, style) => style).filter((style) => ![...this.styled.values()].includes(style));
      for (const run of this.visible) if (!this.styled.has(run)) this.styled.set(run, free.shift());
    }
    this.buttons.forEach((button, run) => {
      button.replaceChildren(swatch(styles[this.styled.get(run) ?? styled[run]]), labels[run]);
      button.hidden = !matches(run);
      button.ariaPressed = !this.hidden.has(run);
    });
    const listed = this.ordered.filter((button) => !button.hidden);
    listed.forEach((button, place) => (button.tabIndex = place && listed.length > styles.length ? -1 : 0));
  }
}
