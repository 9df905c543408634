// A stream's events.

import { addressOf } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { duration, score } from "../lib/numbers.js";
import { eventsOf, getTable } from "../lib/table.js";
import { timeText } from "../lib/time.js";
import { reasonText } from "../parts/reasons.js";

export const MOST_EVENTS = 1000;

export function streamPath(name) {
  return `v1/streams/${encodeURIComponent(name)}`;
}

/** The newest, newest first. */
export async function getEvents(name, query, signal) {
  return eventsOf(
    await getTable("GET", `${streamPath(name)}/events`, { query: { ...query, limit: MOST_EVENTS }, signal }),
  );
}

export function seriesLink(stream, id, query = {}) {
  const href = addressOf(`streams/${stream}`, { id, ...query });
  return h("a.name", { href, title: id, "data-key": href }, id);
}

const shownStart = ({ start, reason }) => (reason === "silent" ? Math.floor(start / 1000) * 1000 : start);

/** `start` gives the cell of an event's start, from the event and that time as text. */
export function eventColumns({ zone, isDate }, start = (_, text) => text) {
  const length = (event) =>
    event.end === null ? h("span.badge.alarm.solid", "open") : duration(event.end - event.start);
  return [
    {
      title: `Start (${zone})`,
      cell: (event) => start(event, timeText(shownStart(event), zone, isDate)),
      style: ".time",
    },
    { title: "Reason", cell: (event) => reasonText(event.reason), style: ".why" },
    { title: "Lasted", cell: length, style: ".narrow.wide-only" },
    { title: "Peak score", cell: (event) => score(event.score), style: ".numeric.narrow.wide-only" },
  ];
}
