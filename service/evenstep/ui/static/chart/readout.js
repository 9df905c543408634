// The exact values at one time, from all the rows and not only those that are drawn.

import { h } from "../lib/dom.js";
import { number, score } from "../lib/numbers.js";
import { rowAt } from "../lib/table.js";
import { offsetText, timeText } from "../lib/time.js";

function nearestRow(times, time) {
  const row = Math.min(rowAt(times, time), times.length - 1);
  return row > 0 && time - times[row - 1] < times[row] - time ? row - 1 : row;
}

function nearestTime(layers, time) {
  const times = layers.filter((layer) => layer.times.length).map(({ times }) => times[nearestRow(times, time)]);
  return times.sort((a, b) => Math.abs(a - time) - Math.abs(b - time))[0];
}

const mainLayers = (layers) => (layers.some((layer) => layer.isMain) ? layers.filter((layer) => layer.isMain) : layers);

/** The time of a flag within `reach` of this one, or else of the nearest cell. */
export function snapped(layers, time, reach) {
  const flag = nearestTime(
    layers.filter((layer) => layer.kind === "flags"),
    time,
  );
  return Math.abs(flag - time) <= reach ? flag : nearestTime(mainLayers(layers), time);
}

/** The time of the next cell that way, which is 1 or -1. */
export function stepped(layers, time, way) {
  const next = mainLayers(layers).map(({ times }) => {
    let row = rowAt(times, time) + Math.min(way, 0);
    while (times[row] === time) row += way;
    return times[row];
  });
  return next.filter((each) => each !== undefined).sort((a, b) => way * (a - b))[0] ?? time;
}

export function valueAt(layers, time) {
  const layer = mainLayers(layers).findLast(({ times }) => times[rowAt(times, time)] === time);
  return layer?.values?.[rowAt(layer.times, time)];
}

export function swatch({ kind, color, isHollow }) {
  const element = h(`span.swatch.${kind}${isHollow ? ".hollow" : ""}`);
  element.style.color = `var(--${color})`;
  return element;
}

export function readoutAt(layers, time, { zone, isDate }) {
  const lines = layers.toReversed().map((layer) => {
    const row = rowAt(layer.times, time);
    const text = layer.times[row] === time && valueText(layer, row);
    return text && h("div", swatch(layer), h("span", layer.label), h("b", text));
  });
  const heading = h("p", h("b", timeText(time, zone, isDate)), ` ${offsetText(time, zone)}`);
  return [heading, lines.filter(Boolean).slice(0, 10)];
}

function valueText({ kind, times, values, upper, reasons, scores, scoreName }, row) {
  if (kind === "flags")
    return [reasons[row], scores[row] && `${scoreName} ${score(scores[row])}`].filter(Boolean).join(", ") || "yes";
  if (!values || (Number.isNaN(values[row]) && !Number.isFinite(upper?.[row]))) return null;
  if (upper) {
    if (Number.isNaN(values[row])) return `up to ${number(upper[row])}`;
    return Number.isNaN(upper[row]) ? `from ${number(values[row])}` : `${number(values[row])} to ${number(upper[row])}`;
  }
  return number(values[row]) + (kind === "dots" && times[row + 1] === times[row] ? " and more" : "");
}
