// The service: its device, its load while this view is open, and its pipelines.

import { getJson, request, textOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, duration, NONE, number, percent } from "../lib/numbers.js";
import { facts, plainTable, showTable } from "../parts/data-table.js";
import { liveContent, notice } from "../parts/states.js";
import { figuresBetween, isFailure, parseScrape, startTime, total } from "./metrics.js";
import { sparkline } from "./sparkline.js";

const INTERVAL_MS = 2000;
const KEPT_MS = 5 * 60_000;
const LEAST_DRAWN_MS = 30_000;
const AVERAGED_MS = 10_000;

export function serviceView(signal) {
  const status = h("span");
  const overview = h("section.card.padded.stack.tight");
  const tiles = h("div.tiles");
  const table = h("div");
  const caption =
    "Each figure is of the last 10 seconds. Its line goes back to when this view was opened, up to 5 minutes.";
  const pipelinesHead = h("div.card-head", h("h2", "Pipelines"), h("span.muted", "Since the service started"));
  const content = h("div.stack", overview, tiles, h("p.hint", caption), h("section.card", pipelinesHead, table));
  let scrapes = [];

  async function load(own) {
    const [info, { pipelines }, scrape, unready] = await Promise.all([
      getJson("v1/info", { signal: own }),
      getJson("v1/pipelines", { signal: own }),
      request("GET", "metrics", { signal: own }).then(({ body }) => parseScrape(textOf(body), performance.now())),
      request("GET", "readyz", { signal: own }).then(
        () => null,
        (error) => error,
      ),
    ]);
    const isSame = (other) => startTime(other) === startTime(scrape);
    const before = scrapes.findLast(isSame);
    scrape.figures = before && figuresBetween(before, scrape);
    scrapes = [...scrapes.filter(({ time }) => time > scrape.time - KEPT_MS), scrape];
    const others =
      !scrapes.every(isSame) &&
      "The service has restarted, or several replicas answer at this address. The figures are of the one that answered last.";

    fill(
      status,
      h(unready ? "span.badge.alarm" : "span.badge.good", unready ? (unready.code ?? "not ready") : "ready"),
    );
    fill(overview, factsOf(info, scrape), others && notice("info", others));
    fill(tiles, tilesOf(scrapes.filter(isSame)));
    showTable(table, plainTable("Pipelines", pipelineColumns(scrape), pipelines));
  }

  const [live] = liveContent(content, load, { signal, intervalMs: INTERVAL_MS, title: "The service did not answer" });
  return h("div.page", h("div.page-head", h("div.row.titled", h("h1", "Service"), status)), live);
}

function factsOf({ device, version }, scrape) {
  const restarts = ["worker", "front_end", "stream_process"].reduce(
    (sum, role) => sum + total(scrape, `${role}_restarts_total`),
    0,
  );
  return facts([
    ["Device", device === "cpu" ? "CPU" : (device ?? "starting")],
    ["Version", version],
    startTime(scrape) > 0 && ["Up for", duration(Math.max(Date.now() - startTime(scrape), 1000))],
    ["Queue", count(total(scrape, "queue_depth"), "request")],
    ["Processes replaced", number(restarts)],
  ]);
}

function tilesOf(scrapes) {
  const last = scrapes.at(-1);
  const first = scrapes.findLast(({ time }) => time <= last.time - AVERAGED_MS) ?? scrapes[0];
  const now = figuresBetween(first, last);
  const span = Math.max(last.time - scrapes[0].time, LEAST_DRAWN_MS);
  const limit = total(last, "gpu_memory_limit_bytes");
  const tile = (title, name, write, remark, top) => {
    const points = scrapes.map(({ time, figures }) => [1 - (last.time - time) / span, figures?.[name]]);
    const value = Number.isFinite(now[name]) ? write(now[name]) : NONE;
    return h(
      "section.card.tile",
      { "aria-label": title },
      h("h2", title),
      h("p", h("b", value), h("small.muted", remark)),
      sparkline(points, top),
    );
  };
  const brief = (value) => number(value, 3);
  return [
    tile(
      "Requests",
      "requests",
      brief,
      now.failures > 0 ? `a second; ${brief(now.failures)} shed or failed` : "a second",
    ),
    tile("Reply time", "duration", duration, "mean"),
    tile("Queue wait", "wait", duration, "mean"),
    tile("Batch size", "batch", brief, "series, mean"),
    tile("Worker busy", "busy", percent, "of the time", 1),
    tile("Memory", "memory", bytes, "resident, all processes"),
    tile(
      "VRAM",
      "vram",
      bytes,
      limit === null
        ? "no GPU in use"
        : `of ${bytes(limit)}; peak ${bytes(total(last, "gpu_memory_high_water_bytes"))}`,
      limit,
    ),
    tile("GPU utilisation", "gpu", percent, limit === null ? "no GPU in use" : "of the whole card", 1),
  ];
}

function pipelineColumns(scrape) {
  const sum = (metric, name, test = () => true) =>
    total(scrape, metric, (labels) => labels.pipeline === name && test(labels));
  const mean = (metric, name) => sum(`${metric}_sum`, name) / sum(`${metric}_count`, name);
  const numeric = (title, cell) => ({ title, style: ".numeric", cell: ({ name }) => cell(name) });
  return [
    { title: "Name", cell: ({ name, description }) => h("div.described", h("b", name), h("small.muted", description)) },
    { title: "Model", cell: ({ model }) => model ?? NONE },
    { title: "Version", cell: ({ version }) => h("code", version) },
    numeric("Requests", (name) => number(sum("requests_total", name))),
    numeric("Shed or failed", (name) => number(sum("requests_total", name, isFailure))),
    numeric("Reply time", (name) => duration(1000 * mean("request_duration_seconds", name))),
    numeric("Queue wait", (name) => duration(1000 * mean("queue_wait_seconds", name))),
    numeric("Batch size", (name) => number(mean("batch_size", name), 3)),
  ];
}
