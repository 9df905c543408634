// Requests to the service's public API.

import { askForKey, keyFor } from "../parts/keys.js";
import { queryString } from "./address.js";

const ROOT = new URL("../../", import.meta.url);

/** A problem document: `message` is its `detail`, beside `status`, `code` and perhaps `option` and `series`. */
export class Problem extends Error {
  constructor({ detail, ...fields }) {
    super(detail);
    Object.assign(this, fields);
  }
}

export function urlOf(path, query = {}) {
  return new URL(path, ROOT).href + queryString(query);
}

/**
 * Gives the reply's `body` as an ArrayBuffer, and its `header(name)`. It asks for a key if the service wants one.
 * `onProgress` hears "send", "wait" or "receive", with the bytes so far and in all.
 */
export async function request(method, path, { query, headers = {}, ...rest } = {}) {
  const isAdmin = method === "PUT" || method === "DELETE";
  let hasAsked = false;
  for (;;) {
    const key = keyFor(isAdmin);
    const authorization = key && { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` };
    const reply = await send(method, urlOf(path, query), { ...headers, ...authorization }, rest);
    if (reply.status < 400) return { body: reply.response, header: (name) => reply.getResponseHeader(name) };
    const problem = problemOf(reply);
    if (problem.code !== "unauthorized" && problem.code !== "admin_key_required") throw problem;
    if (key !== keyFor(isAdmin)) continue; // another request has asked meanwhile
    if (!(await askForKey(isAdmin, hasAsked || (Boolean(key) && !isAdmin)))) throw problem;
    hasAsked = true;
  }
}

export async function getJson(path, settings, method = "GET") {
  return JSON.parse(textOf((await request(method, path, settings)).body));
}

export function textOf(buffer) {
  return new TextDecoder().decode(buffer);
}

function problemOf(reply) {
  if (reply.getResponseHeader("Content-Type") === "application/problem+json") {
    return new Problem(JSON.parse(textOf(reply.response)));
  }
  return new Problem({ status: reply.status, detail: `a proxy answered ${reply.status} ${reply.statusText}`.trim() });
}

/** By XMLHttpRequest, because `fetch` cannot report an upload's progress. */
function send(method, url, headers, { body, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const abort = () => xhr.abort();
    xhr.open(method, url);
    xhr.responseType = "arraybuffer";
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    if (onProgress) {
      xhr.upload.onprogress = (event) => onProgress("send", event.loaded, event.total);
      xhr.upload.onload = () => onProgress("wait");
      xhr.onprogress = (event) => onProgress("receive", event.loaded);
    }
    xhr.onload = () => resolve(xhr);
    xhr.onabort = () => reject(signal?.reason ?? new DOMException("The page was left", "AbortError"));
    xhr.onerror = () => reject(new Problem({ code: "unavailable", detail: "the service cannot be reached" }));
    xhr.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    xhr.send(body);
  });
}
