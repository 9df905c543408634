// One stream: its open and past events, and its series.

import { addressOf } from "../lib/address.js";
import { getJson, request, urlOf } from "../lib/api.js";
import { button, fill, h, place } from "../lib/dom.js";
import { count, duration, number } from "../lib/numbers.js";
import { isDaily } from "../lib/time.js";
import { codeBlock, KEY_FLAG, shellWord } from "../parts/code.js";
import { facts, pagedTable } from "../parts/data-table.js";
import { openDialog } from "../parts/dialog.js";
import { keyFor } from "../parts/keys.js";
import { emptyState, liveContent, notice } from "../parts/states.js";
import { shownZone, zoneControl } from "../parts/zone.js";
import { eventColumns, getEvents, MOST_EVENTS, seriesLink, streamPath } from "./events.js";
import { statusOf } from "./list.js";
import { seriesTable } from "./series-table.js";

export function streamView(name, signal) {
  const status = h("span");
  const tools = h("div.row");
  const zoneSlot = h("div");
  const declared = h("span.muted", "Declared in the config");
  const remove = button(".small.danger-quiet", "Delete stream", () => confirmDeletion(stream));
  const overview = h("section.card.padded.stack.tight");
  const open = eventsCard("Open events", "Nothing is wrong right now.");
  const past = eventsCard("Past events", "No event has ended yet.");
  const series = seriesTable(name, () => refresh());
  const waiting = waitingCard(name);
  const content = h("div.stack");
  let stream;
  let shown;

  async function load(own) {
    stream = await getJson(streamPath(name), { signal: own });
    const hasSeries = stream.series > 0 && !stream.error;
    const loaded = hasSeries
      ? await Promise.all([
          getEvents(name, { open: true }, own),
          getEvents(name, {}, own),
          series.load(stream.series, own),
        ])
      : [];
    const zone = shownZone(stream.tz);
    const state = JSON.stringify([stream, loaded, zone]);
    if (state === shown) return;
    shown = state;

    fill(status, statusOf(stream));
    if (!zoneSlot.contains(document.activeElement)) fill(zoneSlot, hasSeries && zoneControl(stream.tz, refresh));
    place(tools, zoneSlot, stream.configured ? declared : remove);
    fill(
      overview,
      factsOf(stream),
      stream.error && notice("error", stream.error),
      stream.warnings.map((text) => notice("warning", text)),
    );
    place(content, overview, hasSeries ? [open.element, past.element, series.element] : !stream.error && waiting);
    if (!hasSeries) return;
    const [openEvents, newest, page] = loaded;
    const columns = columnsOf(stream, zone);
    open.show(columns, openEvents, openEvents.length >= MOST_EVENTS);
    past.show(
      columns,
      newest.filter((event) => event.end !== null),
      newest.length >= MOST_EVENTS,
    );
    series.show(page, zone);
  }

  const [live, refresh] = liveContent(content, load, { signal, title: "The stream did not load" });
  const title = h(
    "div.row.titled",
    h("a.crumb", { href: addressOf("streams") }, "Streams"),
    h("h1.name", name),
    status,
  );
  return h("div.page", h("div.page-head", title, tools), live);
}

function factsOf(stream) {
  return facts([
    ["Series", number(stream.series), stream.max_series && `of ${number(stream.max_series)}`],
    ["Pipeline", stream.pipeline],
    stream.step && ["Step", stream.step],
    stream.options.threshold?.constructor !== Object &&
      stream.options.threshold && ["Threshold", String(stream.options.threshold)],
    stream.silence && ["Silent after", stream.silence],
    stream.lateness && ["Lateness", stream.lateness],
    stream.retention && ["Retention", readable(stream.retention)],
  ]);
}

/** What a pipeline needs is seldom a round length. */
function readable(retention) {
  const [, amount, unit] = retention.match(/^(\d{3,})(s|min|h)$/) ?? [];
  return amount ? duration(amount * { s: 1000, min: 60_000, h: 3_600_000 }[unit]) : retention;
}

function columnsOf(stream, zone) {
  const link = ({ id, column, start }) => seriesLink(stream.name, id, { column, at: new Date(start).toISOString() });
  return [
    { title: "Series", cell: link },
    ...(stream.columns.length > 1 ? [{ title: "Column", cell: (event) => event.column, style: ".narrow" }] : []),
    ...eventColumns({ zone, isDate: isDaily(stream.step) }),
  ];
}

function eventsCard(title, whenEmpty) {
  const table = pagedTable(title);
  const total = h("span.muted");
  const empty = h("p.muted.padded", whenEmpty);
  const body = h("div");
  return {
    element: h("section.card", h("div.card-head", h("h2", title), total), body),
    show(columns, events, isCut) {
      fill(total, events.length > 0 && (isCut ? `The newest ${number(events.length)}` : count(events.length, "event")));
      place(body, events.length ? table.element : empty);
      table.show(columns, events);
    },
  };
}

function waitingCard(name) {
  const url = urlOf(streamPath(name));
  const command = [
    `curl --fail-with-body ${shellWord(`${url}?only=events`)}`,
    keyFor(false) && KEY_FLAG,
    "-H 'Content-Type: text/csv' --data-binary @readings.csv",
  ];
  const way = (title, text) => h("div.stack.tight", h("h3", title), codeBlock(text));
  const ways = h(
    "div.stack.ways",
    way("From a file, in any format that the service reads", command.filter(Boolean).join(" \\\n  ")),
    way("From Prometheus", `remote_write:\n  - url: ${url}/api/v1/write`),
    way("From an InfluxDB client, as its URL", url),
  );
  return h(
    "section.card",
    emptyState(
      "Waiting for readings",
      "Send the history that you have first, then each new reading. They appear here as they come.",
      ways,
    ),
  );
}

async function confirmDeletion({ name, series }) {
  const isDeleted = await openDialog({
    title: `Delete ${name}?`,
    body: h(
      "p.muted",
      `This removes the stream, ${series ? `the history of its ${number(series)} series, and its events` : "which is empty"}. It cannot be undone.`,
    ),
    action: "Delete",
    isDangerous: true,
    onSubmit: () => request("DELETE", streamPath(name)),
  });
  if (isDeleted) location.hash = addressOf("streams");
}
