// A figure's recent course, from 0 to its highest value or to `top`.

import { h } from "../lib/dom.js";

const WIDTH = 200;
const HEIGHT = 40;
const HEADROOM = 1.2;

/** `points` are pairs of a place from 0 to 1 and a value. */
export function sparkline(points, top) {
  const known = points.filter(([, value]) => Number.isFinite(value));
  const highest = top || HEADROOM * Math.max(...known.map(([, value]) => value)) || 1;
  const steps = points.map(([place, value], i) => {
    if (!Number.isFinite(value)) return "";
    const point = `${(place * WIDTH).toFixed(1)} ${(HEIGHT * (1 - value / highest)).toFixed(1)}`;
    return Number.isFinite(points[i - 1]?.[1]) ? `L${point}` : `M${point}h0`;
  });
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true };
  return h(
    "svg:svg.sparkline",
    attributes,
    h("svg:path.base", { d: `M0 ${HEIGHT}H${WIDTH}` }),
    h("svg:path", { d: steps.join("") }),
  );
}
