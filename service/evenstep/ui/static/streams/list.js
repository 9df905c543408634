// Every stream.

import { addressOf } from "../lib/address.js";
import { getJson } from "../lib/api.js";
import { button, fill, h } from "../lib/dom.js";
import { count, number } from "../lib/numbers.js";
import { plainTable } from "../parts/data-table.js";
import { icon } from "../parts/icons.js";
import { emptyState, liveContent, notice } from "../parts/states.js";
import { createStream } from "./create.js";

export function streamsView(signal) {
  const failure = h("div");
  const content = h("div.stack");
  let shown;

  async function create() {
    fill(failure);
    try {
      const name = await createStream();
      if (name) location.hash = addressOf(`streams/${name}`);
    } catch (error) {
      fill(failure, notice("error", error.message));
    }
  }

  async function load(own) {
    const reply = await getJson("v1/streams", { signal: own });
    if (JSON.stringify(reply) === shown) return;
    shown = JSON.stringify(reply);
    const text =
      "A stream keeps each series' history, scores every new reading, and raises alerts. Send it files, Prometheus remote write or InfluxDB line protocol.";
    const body = reply.streams.length
      ? plainTable("Streams", COLUMNS, reply.streams)
      : emptyState("No streams yet", text, button("", "Create the first", create));
    fill(
      content,
      reply.warnings.map((warning) => notice("warning", warning)),
      h("section.card", body),
    );
  }

  const [live] = liveContent(content, load, { signal, title: "The streams did not load" });
  const head = h("div.page-head", h("h1", "Streams"), button(".primary", [icon("plus"), "New stream"], create));
  return h("div.page", head, failure, live);
}

export function statusOf({ error, series, open_events: open }) {
  if (error) return h("span.badge.alarm.solid", "failed");
  if (open) return h("span.badge.alarm", count(open, "open event"));
  return series ? h("span.badge.good", "no open events") : h("span.badge", "waiting for readings");
}

const COLUMNS = [
  { title: "Name", cell: ({ name }) => h("a.name", { href: addressOf(`streams/${name}`), "data-key": name }, name) },
  { title: "State", cell: statusOf },
  { title: "Pipeline", cell: ({ pipeline }) => pipeline, style: ".wide-only" },
  { title: "Step", cell: ({ step }) => step },
  { title: "Made by", cell: ({ configured }) => (configured ? "the config" : "a request"), style: ".wide-only" },
  { title: "Series", cell: ({ series }) => number(series), style: ".numeric" },
];
