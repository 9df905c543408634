// What stands in place of the result when there is none.

import { button, h } from "../lib/dom.js";
import { plainTable } from "../parts/data-table.js";
import { errorState } from "../parts/states.js";

const MOST_COLUMNS_SHOWN = 30;

/** `field` is the control that shows the refusal, if one does. Else `actions` are offered. */
export function failureCards(error, field, inspection, actions) {
  const title = error.status < 500 ? "The service refused this" : "That did not work";
  const state = field ? pointerTo(field) : errorState(title, error, actions);
  return h("div.stack", h("section.card", state), inspection?.refusal && inspection.is_table && firstRows(inspection));
}

function pointerTo({ label, element, control }) {
  const goThere = () => {
    element.scrollIntoView({ block: "center" });
    control.focus({ preventScroll: true });
  };
  const pointer = { message: `The service says what is wrong beside “${label}”.` };
  return errorState("One thing to settle first", pointer, button(".primary", `Go to “${label}”`, goThere));
}

function firstRows({ columns }) {
  const shown = columns
    .slice(0, MOST_COLUMNS_SHOWN)
    .map(({ name, head }) => ({ title: name, cell: (row) => head[row] }));
  const table = plainTable("First rows", shown, [...(columns[0]?.head.keys() ?? [])]);
  return h("section.card", h("div.card-head", h("h2", "How the file starts")), table);
}
