// Layers as a plotly figure. Plotly reads text as markup, so it is given numbers, and no words but our own.

import { REASONS } from "../parts/reasons.js";
import { distinctRows, extremeRows } from "./thin.js";
import { timeTicks } from "./time-ticks.js";
import { valueTicks } from "./value-ticks.js";

const MARGIN = { l: 44, r: 12, t: 12, b: 42 };
const DIGIT_PIXELS = 6.5;
const LABEL_PIXELS = 44;
const MOST_LABELS = 24;
const MOST_SHAPES = 150;

/** `view` has the `range` of times, the figure's `width` and `height`, the `zone`, and `color(name)`. */
export function figureOf(layers, view) {
  const thinned = layers
    .filter((layer) => layer.kind in TRACES)
    .map((layer) => ({ ...layer, rows: rowsOf(layer, view) }));
  const valueRange = valueRangeOf(thinned, view.range);
  const axis = { type: "linear", zeroline: false, gridcolor: view.color("grid"), ticklabelstandoff: 6 };
  const values = valueTicks(valueRange ?? [0, 1], 8);
  const left = Math.max(MARGIN.l, ...values.ticktext.map((text) => Math.ceil(DIGIT_PIXELS * text.length) + 14));
  const ticks = timeTicks(view.range, view.zone, Math.max((view.width - left) / 85, 4.5));
  return {
    data: thinned
      .flatMap((layer) =>
        TRACES[layer.kind](layer, view.color(layer.color), { ...view, valueRange: valueRange ?? [0, 1] }),
      )
      .map((trace) => ({ type: "scatter", hoverinfo: "skip", ...trace })),
    layout: {
      width: view.width,
      height: view.height,
      margin: { ...MARGIN, l: left, autoexpand: false },
      showlegend: false,
      hovermode: false,
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger has to scroll the page
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: view.color("muted") },
      xaxis: { ...axis, ...ticks, range: [...view.range], tickangle: 0 },
      yaxis: { ...axis, ...values, range: valueRange ?? [0, 1], fixedrange: true, visible: valueRange !== null },
      annotations: valueRange ? [] : [{ text: "No values here", xref: "paper", yref: "paper", showarrow: false }],
      shapes: layers.flatMap((layer) => shapesOf(layer, view)),
    },
  };
}

function rowsOf({ kind, times, values, upper = values }, view) {
  return extremeRows(times, values, upper, view.range, Math.ceil(view.width / (kind === "dots" ? 3 : 1)));
}

/**
 * Every value in view fits. A band widens that only so far, and not for its few widest cells, since it can be vast
 * after a gap or while a series' history is short. Null if no value is in view.
 */
function valueRangeOf(layers, [from, to]) {
  const sortedOf = (chosen) => {
    const values = chosen.flatMap(({ rows, times, values, upper = values }) =>
      rows.filter((row) => times[row] >= from && times[row] <= to).flatMap((row) => [values[row], upper[row]]),
    );
    return Float64Array.from(values.filter(Number.isFinite)).sort();
  };
  const values = sortedOf(layers.filter((layer) => layer.kind !== "band"));
  const bounds = sortedOf(layers.filter((layer) => layer.kind === "band"));
  if (!values.length) return null;
  const [low, high] = [values[0], values.at(-1)];
  const reach = high - low || Infinity;
  const widest = Math.floor(bounds.length / 200);
  const bottom = Math.max(Math.min(low, bounds.at(widest) ?? low), low - reach);
  const top = Math.min(Math.max(high, bounds.at(-1 - widest) ?? high), high + reach);
  const room = top - bottom > 1e-12 * Math.abs(top) ? top - bottom : Math.abs(top) || 1;
  return [bottom - 0.08 * room, top + 0.11 * room];
}

const pointsOf = (times, values, rows) => ({
  x: rows.map((row) => times[row]),
  y: rows.map((row) => (Number.isNaN(values[row]) ? null : values[row])),
});

const TRACES = {
  line({ times, values, rows, isFaint }, color, view) {
    const has = (i) => Number.isFinite(values[rows[i]]);
    const alone = rows.filter((_, i) => has(i) && !has(i - 1) && !has(i + 1));
    const line = { color, width: isFaint || rows.length > view.width ? 1 : 1.7, simplify: false };
    return [
      { ...pointsOf(times, values, rows), mode: "lines", line },
      { ...pointsOf(times, values, alone), mode: "markers", marker: { color, size: 5 } },
    ];
  },

  dots({ times, values, rows, isHollow }, color, view) {
    const size = rows.length > view.width / 4 ? 3 : 5;
    const marker = isHollow
      ? { color, size: size + 1.5, symbol: "circle-open", line: { width: 1.3 } }
      : { color, size };
    return [{ ...pointsOf(times, values, rows), mode: "markers", marker }];
  },

  /** One outline for each run of rows. A side that is null has no bound, so it is drawn at the plot's edge. */
  band({ times, values, upper, rows }, color, { valueRange: [bottom, top] }) {
    const runs = [[]];
    for (const row of rows) {
      if (Number.isNaN(values[row]) && Number.isNaN(upper[row])) runs.push([]);
      else runs.at(-1).push(row);
    }
    const low = (row) => (Number.isNaN(values[row]) ? bottom : values[row]);
    const high = (row) => (Number.isNaN(upper[row]) ? top : upper[row]);
    const outlineOf = (some, width) => ({
      x: some.flatMap((run) => [...run, ...run.toReversed()].map((row) => times[row]).concat(null)),
      y: some.flatMap((run) => [...run.map(low), ...run.toReversed().map(high), null]),
      mode: "lines",
      line: { color, width, simplify: false },
    });
    const long = runs.filter((run) => run.length > 1);
    const single = runs.filter((run) => run.length === 1);
    return [{ ...outlineOf(long, 0), fill: "toself", fillcolor: color }, outlineOf(single, 8)];
  },

  flags({ times, values, reasons }, color, view) {
    const rows = distinctRows(times, values, view);
    const pixels = view.width / (view.range[1] - view.range[0]);
    // Of flags too close to label each, the last has the reason that the detector settled on.
    let labelled = Infinity;
    const labelOf = (row) => {
      const hasRoom = rows.length <= MOST_LABELS && (labelled - times[row]) * pixels > LABEL_PIXELS;
      if (!hasRoom || !REASONS.has(reasons[row])) return "";
      labelled = times[row];
      return reasons[row];
    };
    const lowPart = 0.6 * view.valueRange[0] + 0.4 * view.valueRange[1];
    const { x, y } = pointsOf(times, values, rows);
    return [
      {
        x,
        y: y.map((value) => value ?? view.valueRange[0]),
        mode: "markers+text",
        cliponaxis: false,
        text: rows.toReversed().map(labelOf).reverse(),
        textposition: y.map((value) => (value !== null && value < lowPart ? "bottom center" : "top center")),
        textfont: {
          color,
          size: 12,
          weight: 600,
          shadow: Array(3)
            .fill(`0 0 3px ${view.color("surface")}`)
            .join(","),
        },
        marker: { color, size: 10, symbol: "diamond", line: { color: view.color("surface"), width: 1.5 } },
      },
    ];
  },
};

/** A "spans" layer draws a bar along the top from each time to its end, and a "rules" layer draws a line at each. */
function shapesOf({ kind, times, ends = times, color }, { range: [from, to], color: colorOf }) {
  if (kind in TRACES) return [];
  const shown = [...times.keys()].filter((i) => times[i] <= to && (ends[i] ?? to) >= from);
  const style =
    kind === "spans"
      ? { type: "rect", y0: 0.98, fillcolor: colorOf(color), line: { color: colorOf(color), width: 1 } }
      : { type: "line", y0: 0, line: { color: colorOf(color), width: 1, dash: "3px,3px" } };
  const shapeOf = (i) => ({ ...style, yref: "paper", y1: 1, x0: times[i], x1: ends[i] ?? to });
  return shown.length > MOST_SHAPES ? [] : shown.map(shapeOf);
}
