// Requests that send the file. Each is repeated only when something that it depends on has changed.

import { getJson } from "../lib/api.js";
import { getTable } from "../lib/table.js";
import { headersOf } from "./source.js";

/** A request's `title` is what `onProgress` hears before its stage, and the file keeps one reply for each title. */
export function requestsFor(source, { signal, onProgress }) {
  const headers = headersOf(source);

  async function cached(title, dependsOn, send) {
    const key = JSON.stringify([headers, dependsOn]);
    if (source.cache.get(title)?.key === key) return source.cache.get(title).reply;
    onProgress(title, "send", 0, source.file.size);
    const reply = await send({ headers, signal, body: source.file, onProgress: (...at) => onProgress(title, ...at) });
    if (!reply.refusal) source.cache.set(title, { key, reply });
    return reply;
  }

  return {
    json: (title, path, { query, dependsOn }) =>
      cached(title, dependsOn, (settings) => getJson(path, { query, ...settings }, "POST")),
    table: (title, path, { query, timeFormat, dependsOn }) =>
      cached(title, dependsOn, (settings) => getTable("POST", path, { query, timeFormat, ...settings })),
  };
}
