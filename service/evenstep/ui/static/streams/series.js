// One series of a stream, live, with its band and events. Another threshold is tried on a copy of its history.

import { Chart } from "../chart/chart.js";
import { chartedColumns, flagLayer, layersOf } from "../chart/layers.js";
import { addressOf, replaceAddress } from "../lib/address.js";
import { getJson } from "../lib/api.js";
import { button, fill, h, place } from "../lib/dom.js";
import { count } from "../lib/numbers.js";
import { eventsOf, getTable, seriesOf } from "../lib/table.js";
import { isDaily, timeText } from "../lib/time.js";
import { pagedTable } from "../parts/data-table.js";
import { menu } from "../parts/fields.js";
import { liveContent, notice } from "../parts/states.js";
import { shownZone, zoneControl } from "../parts/zone.js";
import { eventColumns, getEvents, streamPath } from "./events.js";
import { thresholdTrial } from "./trial.js";

const OPENING_CELLS = 480;

/** `address` has the `id`, and perhaps a `column`, a time to open `at`, and a `threshold` to try. */
export function seriesView(name, address, signal) {
  const { id } = address;
  const chart = new Chart(signal);
  const heading = h("div.card-head");
  const remark = h("div");
  const picture = h("section.card", heading, chart.element);
  const trial = thresholdTrial(address.threshold, (threshold) => change({ threshold }));
  const eventsTitle = h("h2");
  const eventsBody = h("div");
  const table = pagedTable("Events");
  const content = h(
    "div.stack",
    remark,
    picture,
    trial.element,
    h("section.card", h("div.card-head", eventsTitle), eventsBody),
  );
  let setup;
  let isOpened = false;

  function change(changes) {
    Object.assign(address, changes);
    replaceAddress(`streams/${name}`, address);
    refresh();
  }

  async function load(own) {
    setup ??= await getSetup(name, own);
    const { stream, pipeline } = setup;
    const isFree = (option) => option in pipeline.options && !("fixed" in pipeline.options[option]);
    const run = (query) =>
      getTable("GET", `${streamPath(name)}/pipelines/${stream.pipeline}`, {
        query: { id, ...query },
        timeFormat: pipeline.options.time_format.fixed,
        signal: own,
      });
    const explain = isFree("explain") ? true : undefined;
    const threshold = "threshold" in pipeline.options ? address.threshold : undefined;
    let refusal = null;
    const tried = await (threshold === undefined ? null : run({ threshold, only: "events" }))?.catch((error) => {
      if (error.status !== 422) throw error;
      refusal = error;
    });
    const [rows, events] = await Promise.all([
      run({ explain, threshold: tried && threshold }),
      getEvents(name, { id }, own),
    ]);
    show({ rows, events, tried: tried && eventsOf(tried), refusal });
  }

  function show({ rows, events, tried, refusal }) {
    const { stream, pipeline } = setup;
    const series = seriesOf(rows, id);
    const columns = chartedColumns(rows, stream.columns);
    const column = columns.includes(address.column) ? address.column : columns[0];
    const recorded = events.filter((event) => event.column === column);
    const listed = tried?.filter((event) => event.column === column) ?? recorded;
    const times = { zone: shownZone(stream.tz), isDate: isDaily(stream.step) };
    const kept = recorded.filter(({ end }) => (end ?? Infinity) > series.times[0]);

    const layers = layersOf(column, { grid: series, result: series });
    const spans = {
      kind: "spans",
      label: "Events",
      color: "span",
      times: kept.map(({ start }) => start),
      ends: kept.map(({ end }) => end),
    };
    const flags = flagLayer(
      tried ? "Would be flagged" : "Flags",
      listed.filter(({ start }) => start >= series.times[0]),
      series,
    );
    const drawn = {
      ...times,
      layers: [kept.length && spans, ...layers, flags.times.length && flags].filter(Boolean),
      label: `Chart of ${column} of ${id}`,
    };
    chart.show(
      drawn,
      isOpened
        ? undefined
        : [series.times.at(-OPENING_CELLS) ?? -Infinity, Math.max(series.times.at(-1), flags.times.at(-1) ?? 0)],
    );

    const at = Date.parse(address.at);
    if (!isOpened && at >= series.times[0]) chart.focusOn(at);
    isOpened = true;
    const isGone = at < series.times[0];
    const isYoung = series.columns.get(`${column}_score`)?.values.every(Number.isNaN);
    fill(
      remark,
      isGone &&
        notice(
          "info",
          `The stream no longer keeps the readings of ${timeText(at, times.zone)} ${times.zone}. This is what it has.`,
        ),
      !isGone && isYoung && notice("info", "There is no band yet: scores begin after 200 cells with readings."),
    );

    const newest = `Newest cell ${timeText(series.times.at(-1), times.zone, times.isDate)}`;
    const columnControl =
      columns.length > 1
        ? menu(
            "Column",
            columns.map((each) => [each, each]),
            column,
            (each) => change({ column: each }),
          )
        : h("h2.name", column);
    if (document.activeElement.tagName !== "SELECT" || !heading.contains(document.activeElement)) {
      fill(
        heading,
        h(
          "div.row.titled",
          columnControl,
          h("span.badge", stream.step),
          h("span.live", "Live"),
          h("span.muted", newest),
        ),
        zoneControl(stream.tz, refresh),
      );
    }
    const onRows = kept.filter(({ start, reason }) => start >= series.times[0] && reason !== "silent");
    trial.show({
      stream,
      pipeline,
      column,
      refusal,
      tried: tried && listed.filter(({ reason }) => reason !== "silent").length,
      recorded: onRows.length,
    });
    showEvents(listed, Boolean(tried), times, series.times[0]);
  }

  function showEvents(events, isTried, times, firstKept) {
    const look = (start) => {
      address.at = new Date(start).toISOString();
      replaceAddress(`streams/${name}`, address);
      chart.focusOn(start);
      picture.scrollIntoView({ block: "nearest" });
    };
    const startCell = ({ start }, text) =>
      start < firstKept ? text : button(".link", text, () => look(start), { "data-key": start });
    fill(eventsTitle, isTried ? `${count(events.length, "event")} at a threshold of ${address.threshold}` : "Events");
    place(
      eventsBody,
      events.length
        ? table.element
        : h("p.muted.padded", isTried ? "Nothing would have been flagged." : "This column has had none."),
    );
    table.show(eventColumns(times, startCell), events);
  }

  const [live, refresh] = liveContent(content, load, { signal, intervalMs: 3000, title: "The series did not load" });
  const crumbs = [
    h("a.crumb", { href: addressOf("streams") }, "Streams"),
    h("a.crumb", { href: addressOf(`streams/${name}`) }, name),
  ];
  return h("div.page", h("div.page-head", h("div.row.titled", crumbs, h("h1.wrapped", id))), live);
}

async function getSetup(name, signal) {
  const [stream, { pipelines }] = await Promise.all([
    getJson(streamPath(name), { signal }),
    getJson("v1/pipelines", { signal }),
  ]);
  if (stream.error) throw new Error(stream.error);
  return { stream, pipeline: pipelines.find((each) => each.name === stream.pipeline) };
}
