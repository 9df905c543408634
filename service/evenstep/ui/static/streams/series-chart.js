// The chart of a stream's series, under a heading that says how current it is.

import { Chart } from "../chart/chart.js";
import { flagLayer, layersOf } from "../chart/layers.js";
import { fill, h } from "../lib/dom.js";
import { timeText } from "../lib/time.js";
import { menu } from "../parts/fields.js";
import { notice } from "../parts/states.js";
import { zoneControl } from "../parts/zone.js";

const OPENING_CELLS = 480;

/** It opens on the time `at`, or if that is NaN on the newest cells. */
export function seriesChart({ id, at, signal, onColumn, onZone }) {
  const chart = new Chart(signal);
  const remark = h("div");
  const title = h("div.row.titled");
  const newest = h("span.muted");
  const zoneSlot = h("div");
  const heading = h("div.card-head", h("div.row.titled", title, h("span.live", "Live"), newest), zoneSlot);
  const card = h("section.card", heading, chart.element);
  let headed;

  /** `recorded` are the stream's events, and `tried` those at another threshold, if one is being tried. */
  function show({ stream, grid, result, columns, column, recorded, tried, zone, isDate }) {
    const first = grid.times[0];
    const spans = recorded.filter(({ end }) => (end ?? Infinity) > first);
    const flags = (tried ?? recorded).filter(({ start }) => start >= first);
    const layers = layersOf(column, { grid, result });
    if (spans.length) layers.unshift(spanLayer(spans));
    if (flags.length) layers.push(flagLayer(tried ? "Would be flagged" : "Flags", flags, grid));

    const isFirst = headed === undefined;
    const opening = grid.times.length > OPENING_CELLS ? [grid.times.at(-OPENING_CELLS), grid.times.at(-1)] : null;
    if (opening && flags.length) opening[1] = Math.max(opening[1], flags[0].start);
    chart.show({ layers, zone, isDate, label: `Chart of ${column} of ${id}` }, isFirst ? opening : undefined);
    // An address has whole milliseconds, and a silence starts by the clock, at any instant.
    if (isFirst && at >= first) chart.focusOn(flags.find(({ start }) => Math.abs(start - at) < 1)?.start ?? at);

    const isYoung = result.columns.get(`${column}_score`)?.values.every(Number.isNaN);
    const text =
      at < first
        ? `The stream no longer keeps the readings of ${timeText(at, zone)} ${zone}. This is what it has.`
        : isYoung && "There is no band yet: scores begin after 200 cells with readings.";
    if (remark.textContent !== (text || "")) fill(remark, text && notice("info", text));
    fill(newest, `Newest cell ${timeText(grid.times.at(-1), zone, isDate)}`);
    if (headed === `${zone} ${column}`) return; // a menu that is made anew would close
    headed = `${zone} ${column}`;
    const columnControl = columns.length > 1 ? menu("Column", columns, column, onColumn) : h("h2.name", column);
    fill(title, columnControl, h("span.badge", stream.step));
    fill(zoneSlot, zoneControl(stream.tz, onZone));
  }

  return {
    element: h("div.stack", remark, card),
    show,
    focusOn(time) {
      chart.focusOn(time);
      card.scrollIntoView({ block: "nearest" });
    },
  };
}

function spanLayer(events) {
  const times = events.map(({ start }) => start);
  return { kind: "spans", label: "Events", color: "span", times, ends: events.map(({ end }) => end) };
}
