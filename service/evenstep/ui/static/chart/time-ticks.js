// The time axis. It runs in real time and is labelled by a zone's clock, so a clock change bends no line.

import { DAY, fromWall, toWall } from "../lib/time.js";

const MONTH = 30.44 * DAY;
const LENGTHS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1000, count * 60_000]),
  ...[1, 2, 3, 6, 12, 24, 48, 72, 7 * 24, 14 * 24].map((hours) => hours * 3_600_000),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 2400].map((months) => months * MONTH),
].sort((a, b) => a - b);
const FIRST_MONDAY = 4 * DAY;
const MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export function timeTicks([from, to], zone, most) {
  const length = LENGTHS.find((each) => (to - from) / each <= most) ?? LENGTHS.at(-1);
  const edges = [toWall(from, zone), toWall(to, zone), toWall(from, zone) + to - from, toWall(to, zone) - (to - from)];
  const ticks = roundWalls(Math.min(...edges), Math.max(...edges), length)
    .flatMap((wall) => fromWall(wall, zone).map((time) => [time, ...labelsOf(new Date(wall), length)]))
    .filter(([time]) => time >= from && time <= to)
    .sort(([a], [b]) => a - b);
  return {
    tickvals: ticks.map(([time]) => time),
    ticktext: ticks.map(([, fine, coarse], i) =>
      coarse && coarse !== ticks[i - 1]?.[2] ? `${fine}<br>${coarse}` : fine,
    ),
  };
}

function roundWalls(from, to, length) {
  const multiples = (first, last, step) => {
    const start = Math.ceil(first / step);
    return Array.from({ length: Math.min(Math.floor(last / step) - start + 1, 10_000) }, (_, i) => (start + i) * step);
  };
  if (length < MONTH)
    return multiples(from - FIRST_MONDAY, to - FIRST_MONDAY, length).map((wall) => wall + FIRST_MONDAY);
  const monthOf = (wall) => new Date(wall).getUTCFullYear() * 12 + new Date(wall).getUTCMonth();
  return multiples(monthOf(from), monthOf(to), Math.round(length / MONTH)).map((month) =>
    Date.UTC(2000, month - 24_000),
  );
}

/** What changes from tick to tick, and what is written only when it changes. */
function labelsOf(date, length) {
  const year = String(date.getUTCFullYear());
  const month = MONTH_NAMES[date.getUTCMonth()];
  const day = `${date.getUTCDate()} ${month}`;
  if (length >= 12 * MONTH) return [year, ""];
  if (length >= MONTH) return [month, year];
  if (length >= DAY) return [day, year];
  return [date.toISOString().slice(11, length >= 60_000 ? 16 : length >= 1000 ? 19 : 23), `${day} ${year}`];
}
