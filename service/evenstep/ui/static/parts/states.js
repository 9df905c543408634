// What stands in for content that is empty, loading or has failed.

import { button, fill, h, place } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { icon } from "./icons.js";

export function emptyState(title, text, ...rest) {
  return h("div.state", h("span.state-icon", icon("pulse")), h("h2", title), h("p.muted", text), rest);
}

export function loadingState(text = "Loading") {
  return h("div.state", { role: "status" }, h("span.spinner"), h("p.muted", `${text}…`));
}

export function errorState(title, error, ...actions) {
  const mark = h("span.state-icon.error", icon("alert"));
  return h("div.state", { role: "alert" }, mark, h("h2", title), h("p.muted", error.message), h("div.row", actions));
}

/** `kind` is "error", "warning" or "info". */
export function notice(kind, ...content) {
  return h(`div.notice.${kind}`, { role: kind === "error" ? "alert" : "status" }, icon("alert"), h("div", content));
}

/**
 * Shows `content` once `load` has filled it, and keeps it current. After a failure that may pass, the last content
 * stays, under a warning. Gives the element, and a function that loads at once.
 */
export function liveContent(content, load, { intervalMs = 5000, signal, title }) {
  const warning = h("div");
  const element = h("div.stack.live-content", loadingState());
  let lastFailure = null;

  function onOutcome(error) {
    if (error && error.message === lastFailure) return;
    lastFailure = error?.message;
    const mayPass = error && !(error.status < 500) && content.isConnected;
    element.classList.toggle("stale", Boolean(error));
    fill(warning, mayPass && notice("warning", `Not up to date: ${error.message}. Trying again…`));
    if (error && !mayPass) fill(element, errorState(title, error, button("", "Try again", refresh)));
    else place(element, warning, content);
  }

  const refresh = poll(load, onOutcome, intervalMs, signal);
  return [element, refresh];
}
