// A chart of one series, with its legend, zoom and readout. It is thinned again for each view.

import { button, fill, h } from "../lib/dom.js";
import { rowAt } from "../lib/table.js";
import { icon } from "../parts/icons.js";
import { errorState, loadingState } from "../parts/states.js";
import { figureOf } from "./figure.js";
import { extentOf } from "./layers.js";
import { loadPlotly } from "./plotly.js";
import { readoutAt, snapped, stepped, swatch, valueAt } from "./readout.js";

const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
const HELP = "Drag to zoom. Arrow keys read each cell, Page Up and Page Down move, + and - zoom, and 0 shows all.";
const FLAG_REACH_PIXELS = 8;
const READOUT_GAP = 24;
const CELLS_AROUND = 90;

export class Chart {
  #content = { layers: [] };
  #hidden = new Set();
  #extent = [0, 1];
  #range = null;
  #cursor = null;
  #frame = 0;
  #margin = { l: 0, r: 0 };
  #plot = h("div.plot", { "aria-hidden": true });
  #status = h("div.plot-status", loadingState("Drawing"));
  #rule = h("div.cursor", { hidden: true });
  #readout = h("div.readout", { hidden: true, role: "status" });
  #legend = h("div.legend", { role: "group", "aria-label": "Layers" });
  #area = h("div.plot-area", {
    tabindex: 0,
    role: "application",
    "aria-roledescription": "chart",
    "aria-description": HELP,
  });

  /** `signal` aborts when the chart is no longer wanted. */
  constructor(signal) {
    const tool = (name, label, onclick) =>
      button(".quiet.square", icon(name), onclick, { "aria-label": label, title: label });
    const tools = [
      tool("left", "Earlier", () => this.#pan(-0.5)),
      tool("right", "Later", () => this.#pan(0.5)),
      tool("minus", "Zoom out", () => this.#zoom(2)),
      tool("plus", "Zoom in", () => this.#zoom(0.5)),
      button(".quiet.small", "Show all", () => this.#setRange(null)),
    ];
    this.#area.append(this.#plot, this.#status, this.#rule, this.#readout);
    this.element = h("div.chart", this.#area, h("div.chart-bar", this.#legend, h("div.chart-tools", tools)));

    for (const type of ["pointermove", "pointerdown"])
      this.#area.addEventListener(type, (event) => this.#onPointer(event));
    this.#area.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.#point(null));
    // Plotly covers the page while the button is down, so no "dblclick" arrives here.
    this.#area.addEventListener("mousedown", (event) => event.detail === 2 && this.#setRange(null), true);
    this.#area.addEventListener("blur", () => this.#point(null));
    this.#area.addEventListener("keydown", (event) => this.#onKey(event));
    addEventListener("themechange", () => this.#redraw(), { signal });
    const resizes = new ResizeObserver(() => this.#redraw());
    resizes.observe(this.#area);
    signal.addEventListener("abort", () => {
      resizes.disconnect();
      cancelAnimationFrame(this.#frame);
      globalThis.Plotly?.purge(this.#plot);
    });
  }

  /**
   * `content` has `layers`, `zone`, `isDate` and a `label`. `range` is a pair of times, or null for all. Without it
   * the view stays, and follows new rows if it was at the end.
   */
  show(content, range) {
    const lastEnd = this.#extent[1];
    this.#content = content;
    this.#extent = extentOf(content.layers);
    this.#area.ariaLabel = content.label;
    const labelled = new Map(content.layers.toReversed().map((layer) => [layer.label, layer]));
    fill(
      this.#legend,
      Array.from(labelled.values(), (layer) => this.#legendItem(layer)),
    );
    if (range !== undefined) this.#cursor = null;
    const moved = this.#range?.[1] >= lastEnd ? this.#extent[1] - lastEnd : 0;
    this.#setRange(range === undefined ? this.#range?.map((time) => time + moved) : range);
  }

  /** Zooms to the cells around this time, and reads it out. */
  focusOn(time) {
    const { times } = this.#content.layers.find((layer) => layer.isMain) ?? { times: [] };
    const row = rowAt(times, time);
    const from = times[Math.max(row - CELLS_AROUND, 0)];
    const to = times[Math.min(row + CELLS_AROUND, times.length - 1)];
    this.#cursor = time;
    this.#setRange(times.length ? [Math.min(from, time), Math.max(to, time)] : null);
  }

  get #layers() {
    return this.#content.layers.filter((layer) => !this.#hidden.has(layer.label));
  }

  get #whole() {
    const [first, last] = this.#extent;
    const margin = (last - first) / 100 || 60_000;
    return [first - margin, last + margin];
  }

  get #view() {
    return this.#range ?? this.#whole;
  }

  get #width() {
    return this.#area.clientWidth - this.#margin.l - this.#margin.r;
  }

  #legendItem(layer) {
    const onclick = ({ currentTarget }) => {
      if (!this.#hidden.delete(layer.label)) this.#hidden.add(layer.label);
      currentTarget.ariaPressed = !this.#hidden.has(layer.label);
      this.#redraw();
    };
    const attributes = { "aria-pressed": !this.#hidden.has(layer.label), "data-key": layer.label };
    return button(".quiet.small", [swatch(layer), layer.label], onclick, attributes);
  }

  /** The view is kept on the data, with a margin so that the newest cell is not cut in half. */
  #setRange(range) {
    const span = range && Math.max(range[1] - range[0], 10);
    const [first, last] = [this.#extent[0] - span / 50, this.#extent[1] + span / 50];
    const start = range && (range[1] >= this.#extent[1] ? last - span : Math.max(range[0], first));
    this.#range = range && span < last - first ? [start, start + span] : null;
    this.#redraw();
  }

  #zoom(factor) {
    const [from, to] = this.#view;
    const isAtEnd = this.#range && to >= this.#extent[1];
    const centre =
      this.#cursor >= from && this.#cursor <= to && this.#cursor !== null
        ? this.#cursor
        : isAtEnd
          ? to
          : (from + to) / 2;
    this.#setRange([centre - (centre - from) * factor, centre + (to - centre) * factor]);
  }

  #pan(share) {
    const [from, to] = this.#view;
    if (this.#range) this.#setRange([from + (to - from) * share, to + (to - from) * share]);
  }

  #onPointer(event) {
    const [from, to] = this.#view;
    const perPixel = (to - from) / this.#width;
    const time = from + (event.clientX - this.#area.getBoundingClientRect().left - this.#margin.l) * perPixel;
    this.#point(snapped(this.#layers, time, FLAG_REACH_PIXELS * perPixel) ?? null);
  }

  #onDragged({ "xaxis.range[0]": from, "xaxis.range[1]": to }) {
    if (from < to) this.#setRange([from, to]);
  }

  #onKey(event) {
    const step = (way) => {
      const [from, to] = this.#view;
      const isInView = this.#cursor !== null && this.#cursor >= from && this.#cursor <= to;
      this.#point(
        isInView ? stepped(this.#layers, this.#cursor, way) : (snapped(this.#layers, (from + to) / 2, 0) ?? null),
      );
      if (this.#cursor < from || this.#cursor > to) this.#pan((this.#cursor - (from + to) / 2) / (to - from));
    };
    const action = {
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      PageUp: () => this.#pan(-0.5),
      PageDown: () => this.#pan(0.5),
      "+": () => this.#zoom(0.5),
      "=": () => this.#zoom(0.5),
      "-": () => this.#zoom(2),
      0: () => this.#setRange(null),
      Escape: () => this.#point(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  #point(time) {
    const [from, to] = this.#view;
    const isShown = time !== null && time >= from && time <= to;
    this.#cursor = time;
    this.#rule.hidden = !isShown;
    this.#readout.hidden = !isShown;
    if (!isShown) return;
    fill(this.#readout, readoutAt(this.#layers, time, this.#content));
    const x = this.#margin.l + ((time - from) / (to - from)) * this.#width;
    // To the left if it fits, since what follows a flag is what the user came to see.
    const { offsetWidth } = this.#readout;
    const left = x - READOUT_GAP - offsetWidth;
    const right = Math.min(x + READOUT_GAP, this.#area.clientWidth - offsetWidth);
    const [bottom, top] = this.#plot.layout?.yaxis.range ?? [];
    this.#readout.classList.toggle("low", valueAt(this.#layers, time) > (bottom + top) / 2);
    this.#rule.style.left = `${x}px`;
    this.#readout.style.left = `${left >= 0 || x > this.#area.clientWidth / 2 ? Math.max(left, 0) : right}px`;
  }

  #redraw() {
    this.#area.ariaBusy = true;
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  async #draw() {
    try {
      const Plotly = await loadPlotly();
      const { clientWidth: width, clientHeight: height } = this.#area;
      const { zone } = this.#content;
      if (!width || !zone) return;
      const figure = figureOf(this.#layers, { range: this.#view, width, height, zone, color: this.#color.bind(this) });
      this.#margin = figure.layout.margin;
      const isFirst = !this.#plot.on;
      await Plotly.react(this.#plot, { ...figure, config: CONFIG });
      if (isFirst) this.#plot.on("plotly_relayout", (changes) => this.#onDragged(changes));
      fill(this.#status);
      this.#point(this.#cursor);
      this.#area.ariaBusy = false;
    } catch (error) {
      const again = button("", "Try again", () => this.#redraw());
      fill(this.#status, errorState("The chart cannot be drawn", error, again));
    }
  }

  /** Plotly needs the colour itself, and not the variable that holds one for each theme. */
  #color(name) {
    this.#plot.style.color = `var(--${name})`;
    return getComputedStyle(this.#plot).color;
  }
}
