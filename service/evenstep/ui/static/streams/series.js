// One series of a stream, live, with its band and events. Another threshold is tried on a copy of its history.

import { chartedColumns } from "../chart/layers.js";
import { addressOf, replaceAddress } from "../lib/address.js";
import { getJson } from "../lib/api.js";
import { button, fill, h, place } from "../lib/dom.js";
import { count } from "../lib/numbers.js";
import { eventsOf, getTable, seriesOf } from "../lib/table.js";
import { isDaily } from "../lib/time.js";
import { pagedTable } from "../parts/data-table.js";
import { liveContent } from "../parts/states.js";
import { shownZone } from "../parts/zone.js";
import { eventColumns, getEvents, streamPath } from "./events.js";
import { seriesChart } from "./series-chart.js";
import { thresholdTrial } from "./trial.js";

/** `address` has the `id`, and perhaps a `column`, a time to open `at`, and a `threshold` to try. */
export function seriesView(name, address, signal) {
  const { id } = address;
  const onColumn = (column) => change({ column });
  const chart = seriesChart({ id, at: Date.parse(address.at), signal, onColumn, onZone: () => refresh() });
  const trial = thresholdTrial(address.threshold, (threshold) => change({ threshold }));
  const eventsTitle = h("h2");
  const eventsBody = h("div");
  const table = pagedTable("Events");
  const eventsCard = h("section.card", h("div.card-head", eventsTitle), eventsBody);

  function change(changes) {
    replaceAddress(`streams/${name}`, Object.assign(address, changes));
    refresh();
  }

  async function load(own) {
    const loaded = await getSeries(name, address, own);
    const { stream, rows, grid } = loaded;
    const columns = chartedColumns(rows, stream.columns);
    address.column ??= loaded.recorded.find(({ end }) => end === null)?.column;
    const column = columns.includes(address.column) ? address.column : columns[0];
    address.column = column;
    const ofColumn = (events) => events?.filter((event) => event.column === column);
    const shown = {
      ...loaded,
      columns,
      column,
      recorded: ofColumn(loaded.recorded),
      tried: ofColumn(loaded.tried),
      zone: shownZone(stream.tz),
      isDate: isDaily(stream.step),
    };
    chart.show(shown);
    trial.show(shown);
    showEvents(shown, grid.times[0]);
  }

  function showEvents({ recorded, tried, zone, isDate }, firstKept) {
    const events = tried ?? recorded;
    const look = (start) => {
      replaceAddress(`streams/${name}`, Object.assign(address, { at: new Date(start).toISOString() }));
      chart.focusOn(start);
    };
    const startCell = ({ start }, text) =>
      start < firstKept ? text : button(".link", text, () => look(start), { "data-key": start });
    const none = tried ? "Nothing would have been flagged." : "This column has had none.";
    fill(eventsTitle, tried ? `${count(events.length, "event")} at a threshold of ${address.threshold}` : "Events");
    place(eventsBody, events.length ? table.element : h("p.muted.padded", none));
    table.show(eventColumns({ zone, isDate }, startCell), events);
  }

  const content = h("div.stack", chart.element, trial.element, eventsCard);
  const [live, refresh] = liveContent(content, load, { signal, intervalMs: 3000, title: "The series did not load" });
  const crumb = (path, text) => h("a.crumb", { href: addressOf(path) }, text);
  const title = h("div.row.titled", crumb("streams", "Streams"), crumb(`streams/${name}`, name), h("h1.wrapped", id));
  return h("div.page", h("div.page-head", title), live);
}

/** The stream's pipeline is run on the kept history, which changes nothing. */
async function getSeries(name, { id, threshold }, signal) {
  const [stream, { pipelines }, recorded] = await Promise.all([
    getJson(streamPath(name), { signal }),
    getJson("v1/pipelines", { signal }),
    getEvents(name, { id }, signal),
  ]);
  const pipeline = pipelines.find((each) => each.name === stream.pipeline);
  const run = (query, { name: which, options } = pipeline) =>
    getTable("GET", `${streamPath(name)}/pipelines/${which}`, {
      query: { id, ...query },
      timeFormat: options.time_format.fixed,
      signal,
    });

  let tried;
  let refusal;
  try {
    if (threshold && pipeline.model === "anomaly") tried = eventsOf(await run({ threshold, only: "events" }));
  } catch (error) {
    if (error.status !== 422) throw error;
    refusal = error;
  }
  const canExplain = pipeline.options.explain && !("fixed" in pipeline.options.explain);
  const rows = await run({ explain: canExplain || undefined, threshold: tried && threshold });
  const result = seriesOf(rows, id);
  // A model of the user's own may return only its last row.
  const preprocess = pipelines.find((each) => each.name === "preprocess");
  const grid = result.times.length > 1 ? result : seriesOf(await run({}, preprocess), id);
  return { stream, pipeline, rows, result, grid, recorded, tried, refusal };
}
