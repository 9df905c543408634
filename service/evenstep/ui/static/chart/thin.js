// Choosing which of a series' rows to draw. No extreme and no flag is lost, however many rows there are.

import { rowAt } from "../lib/table.js";

/**
 * The rows in view, and one on each side. If they are many: the lowest of `lows` and the highest of `highs` in each
 * of `buckets` equal spans of time, or a null row for a span that has nothing else, so that a gap stays a gap.
 */
export function extremeRows(times, lows, highs, [from, to], buckets) {
  const first = Math.max(rowAt(times, from) - 1, 0);
  const last = Math.min(rowAt(times, to), times.length - 1);
  if (last - first < 2 * buckets) return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  const width = (to - from) / buckets;
  const rows = [first];
  for (let row = first + 1; row < last; ) {
    const end = from + (Math.floor((times[row] - from) / width) + 1) * width;
    let low = row;
    let high = row;
    for (row++; row < last && times[row] < end; row++) {
      if (lows[row] < lows[low] || Number.isNaN(lows[low])) low = row;
      if (highs[row] > highs[high] || Number.isNaN(highs[high])) high = row;
    }
    rows.push(Math.min(low, high));
    if (low !== high) rows.push(Math.max(low, high));
  }
  rows.push(last);
  return rows;
}

/** The rows in view, but for those that would be drawn on the same pixel as an earlier one. */
export function distinctRows(times, values, view) {
  const [from, to] = view.range;
  const [bottom, top] = view.valueRange;
  const taken = new Set();
  const rows = [];
  for (let row = rowAt(times, from); row < times.length && times[row] <= to; row++) {
    const x = Math.round(((times[row] - from) / (to - from)) * view.width);
    const y = Math.round(((values[row] - bottom) / (top - bottom)) * view.height) || 0;
    const pixel = y * (view.width + 1) + x;
    if (!taken.has(pixel)) rows.push(row);
    taken.add(pixel);
  }
  return rows;
}
