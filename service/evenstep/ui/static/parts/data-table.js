// A table that shows a page of its rows at a time.

import { button, fill, h } from "../lib/dom.js";
import { number } from "../lib/numbers.js";
import { icon } from "./icons.js";

/** `columns` have a `title`, a `cell(row)`, and perhaps a `style` such as ".numeric". */
export function plainTable(label, columns, rows) {
  const head = columns.map(({ title, style = "" }) => h(`th${style}`, { scope: "col" }, title));
  const cellsOf = (row) => columns.map(({ cell, style = "" }) => h(`td${style}`, cell(row)));
  const body = rows.map((row) => h("tr", cellsOf(row)));
  const table = h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", body));
  return h("div.table-frame", table);
}

/** Puts a table in place of the last. One that is the same stays, and with it the user's selection. */
export function showTable(element, table, ...below) {
  const last = element.firstElementChild;
  const scrollLeft = last?.scrollLeft;
  if (last?.isEqualNode(table) && !last.nextSibling && !below.some(Boolean)) return element;
  fill(element, table, below);
  table.scrollLeft = scrollLeft;
  return element;
}

export function pager(label, first, shown, total, onTurn) {
  if (shown >= total) return null;
  const turn = (by, name, isOff) =>
    button(".quiet.square", icon(by < 0 ? "left" : "right"), () => isOff || onTurn(by), {
      "aria-label": `${name} page`,
      "aria-disabled": isOff,
      "data-key": `${label} ${name}`,
    });
  const place = h("span.muted", `${number(first + 1)}–${number(first + shown)} of ${number(total)}`);
  return h("div.pager", place, turn(-1, "Previous", first === 0), turn(1, "Next", first + shown >= total));
}

/** `show` takes new rows and stays on its page. `rows` needs only `length` and `at`, so it may be an array or not. */
export function pagedTable(label, pageRows = 10) {
  const element = h("div");
  let page = 0;

  function show(columns, rows) {
    page = Math.max(Math.min(page, Math.ceil(rows.length / pageRows) - 1), 0);
    const first = page * pageRows;
    const shown = Array.from({ length: Math.min(pageRows, rows.length - first) }, (_, i) => rows.at(first + i));
    const onTurn = (by) => {
      page += by;
      show(columns, rows);
    };
    const turns = pager(label, first, shown.length, rows.length, onTurn);
    return showTable(element, plainTable(label, columns, shown), turns);
  }

  return { element, show };
}

/** Pairs of a name and a value, side by side. A third item is a remark on the value. */
export function facts(pairs) {
  const factOf = ([name, value, remark]) => h("div", h("dt", name), h("dd", value, remark && h("small", ` ${remark}`)));
  return h("dl.facts", pairs.filter(Boolean).map(factOf));
}
