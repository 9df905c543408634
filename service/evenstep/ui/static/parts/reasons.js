// Why a cell was flagged.

import { h } from "../lib/dom.js";

export const REASONS = new Map([
  ["spike", "One cell is far from what was expected"],
  ["shift", "The level has moved and stayed"],
  ["drift", "The level is moving away slowly"],
  ["noise", "Readings vary much more than usual"],
  ["shape", "The pattern is unlike any before"],
  ["stuck", "The same value keeps repeating"],
  ["silent", "Readings have stopped"],
]);

export function reasonText(reason) {
  return h("span.reason", h("span.badge.alarm", reason ?? "flag"), h("span.muted.wide-only", REASONS.get(reason)));
}
