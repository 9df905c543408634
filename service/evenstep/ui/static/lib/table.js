// A reply's long table, as flat typed arrays. Series `i` owns the rows from `offsets[i]` to `offsets[i + 1]`.

import { request, textOf } from "./api.js";
import { packReply } from "./pack-reply.js";

const MOST_BYTES_PARSED_HERE = 2 ** 20;

/** `timeFormat` is for a pipeline that fixes its own. */
export async function getTable(method, path, { query, timeFormat, ...settings }) {
  const asked = timeFormat ? query : { ...query, time_format: "epoch_ms" };
  const { body, header } = await request(method, path, { query: asked, ...settings });
  const table =
    body.byteLength > MOST_BYTES_PARSED_HERE
      ? await packOnWorker(body, timeFormat, settings.signal)
      : packReply(JSON.parse(textOf(body)), timeFormat);
  return { ...table, positions: new Map(table.ids.map((id, i) => [id, i])), header };
}

function packOnWorker(body, timeFormat, signal) {
  signal.throwIfAborted();
  const worker = new Worker(new URL("pack-worker.js", import.meta.url), { type: "module" });
  const ended = new AbortController();
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason), { signal: ended.signal });
    worker.onmessage = (event) => resolve(event.data);
    worker.onerror = (event) => reject(new Error(`the browser could not read the reply: ${event.message}`));
    worker.postMessage({ body, timeFormat }, [body]);
  }).finally(() => {
    ended.abort();
    worker.terminate();
  });
}

/** One series' step, times and columns, without a copy. Undefined if the table has no such series. */
export function seriesOf(table, id) {
  const position = table?.positions.get(id);
  if (position === undefined) return undefined;
  const rows = [table.offsets[position], table.offsets[position + 1]];
  const columns = new Map();
  for (const [name, column] of table.columns) columns.set(name, { ...column, values: column.values.subarray(...rows) });
  return { step: table.steps[position], times: table.times.subarray(...rows), columns };
}

/** A number, a boolean, a word, or null. */
export function cellOf(column, row) {
  const value = column?.values[row];
  if (value === undefined || Number.isNaN(value)) return null;
  return column.kind === "text" ? column.words[value] : column.kind === "flag" ? value === 1 : value;
}

/** The rows of a table of events, newest first. */
export function eventsOf(table) {
  const events = [];
  table.ids.forEach((id, position) => {
    for (let row = table.offsets[position]; row < table.offsets[position + 1]; row++) {
      const cells = [...table.columns].map(([name, column]) => [name, cellOf(column, row)]);
      events.push({ ...Object.fromEntries(cells), id, start: table.times[row] });
    }
  });
  return events.sort((a, b) => b.start - a.start);
}

/** The first row whose time is not before this one. */
export function rowAt(times, time) {
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
