// A control that shows which columns have a role, and lets the user choose others.

import { button, fill, h } from "../lib/dom.js";
import { frame, labelOf, optionText } from "../parts/fields.js";

const MOST_NAMES_SHOWN = 4;
const HINTS = {
  id_column: "What tells the series apart. With none, the file is one series.",
  time_column: "One column, or those of its parts in order.",
  value_columns: "The numbers to work on.",
  future_columns: "Prices, promotions and the like, in rows after the last reading.",
  past_columns: "What helps the forecast, but is known only up to the last reading.",
};

/** `onChange` hears the chosen names, or undefined to let the service find them. */
export function columnPicker(name, schema, onChange) {
  const isCovariate = !/^(id|time|value)_/.test(name);
  const control = h("button.picker", {
    type: "button",
    name,
    "aria-expanded": false,
    onclick: () => toggle(panel.hidden),
  });
  const panel = h("div.picker-panel", { hidden: true, onkeydown: (event) => event.key === "Escape" && close() });
  let columns = [];
  let current = [];

  function toggle(isOpen) {
    panel.hidden = !isOpen;
    control.ariaExpanded = isOpen;
    fill(panel, isOpen && choices());
  }

  function close() {
    toggle(false);
    control.focus();
  }

  function choices() {
    const chosen = new Set(current.filter((each) => columns.some((column) => column.name === each)));
    const itemOf = ({ name: column, head }) => {
      const onchange = () => chosen.delete(column) || chosen.add(column);
      const box = h("input", { type: "checkbox", checked: chosen.has(column), "aria-label": column, onchange });
      return h(
        "label.check",
        box,
        h("span.name", column),
        h("small.muted", [...new Set(head.filter(Boolean))].join(", ")),
      );
    };
    const finish = (names) => {
      close();
      onChange(names);
    };
    const apply = button(".small.primary", "Apply", () =>
      finish(chosen.size || name === "id_column" ? [...chosen] : undefined),
    );
    const reset = button(".small.quiet", isCovariate ? "None" : "Automatic", () => finish(undefined));
    return [h("p.hint", HINTS[name]), h("div.picker-items", columns.map(itemOf)), h("div.row", apply, reset)];
  }

  return {
    ...frame(labelOf(name), control, { content: [control, panel] }),

    /** `given` is the option's text, if the user has set it. */
    update(inspection, given) {
      const text = "fixed" in schema ? optionText(schema.fixed) : given;
      const found = isCovariate || inspection?.refusal ? null : inspection?.[name];
      const isBuiltIn = inspection?.is_table === false && name !== "value_columns" && !isCovariate;
      columns = inspection?.columns ?? [];
      const named =
        text === undefined
          ? null
          : columns.some((column) => column.name === text)
            ? [text]
            : text.split(",").filter(Boolean);
      current = (found ?? named ?? (isCovariate ? [] : inspection?.[name]) ?? []).filter(
        (each) => name !== "value_columns" || !inspection?.covariates?.includes(each),
      );
      const rest = current.length - MOST_NAMES_SHOWN;
      const names = current.slice(0, MOST_NAMES_SHOWN).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
      const isKnown = text !== undefined || isCovariate || inspection?.[name];
      const none = isBuiltIn
        ? "From the JSON"
        : !isKnown
          ? "Automatic"
          : name === "id_column"
            ? "None: one series"
            : "None";
      const origin = "fixed" in schema ? "fixed" : text === undefined && names && "found";
      control.disabled = "fixed" in schema || isBuiltIn || !columns.length;
      fill(control, h(names ? "span.name" : "span.name.muted", names || none), origin && h("small.muted", origin));
    },
  };
}
