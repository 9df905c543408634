// Controls for the service's options, made from the schemas that it gives.

import { fill, h, newId } from "../lib/dom.js";
import { notice } from "./states.js";

const LABELS = {
  agg: "Combine by",
  backtest: "Back-test windows",
  backtest_step: "Back-test step",
  dayfirst: "Day comes first",
  decimal: "Decimal mark",
  fill: "Fill gaps by",
  future_columns: "Known ahead",
  id_column: "Id",
  max_gap: "Longest filled gap",
  max_series: "Most series",
  min_change: "Smallest change",
  on_error: "On a bad series",
  past_columns: "Known so far",
  time_column: "Time",
  timeout_ms: "Timeout in ms",
  tz: "Time zone",
  value_columns: "Values",
};
const SUGGESTIONS = {
  step: ["1s", "10s", "1min", "5min", "15min", "1h", "1d", "B", "1w", "1mo"],
  tz: ["UTC", ...Intl.supportedValuesOf("timeZone")],
  charset: ["utf-8", "windows-1252", "windows-1250", "windows-1251", "shift_jis", "gb18030"],
};

export function labelOf(name) {
  return LABELS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** An option's value as a query string has it. A config's may be a list, or a table by column. */
export function optionText(value) {
  if (Array.isArray(value)) return value.join(",");
  if (value?.constructor !== Object) return String(value ?? "");
  return Object.entries(value)
    .map(([column, each]) => `${column}:${optionText(each)}`)
    .join(",");
}

/** A label, a control and its hint, with a place for a refusal. `control` is what takes the focus. */
export function frame(label, control, { hint, content = control }) {
  control.id = newId();
  const note = h(
    "p.hint",
    { id: newId() },
    hint?.split("`").map((part, i) => (i % 2 ? h("code", part) : part)),
  );
  const refusal = h("div.refusal", { id: newId() });
  control.setAttribute("aria-describedby", `${note.id} ${refusal.id}`);
  const element = h("div.field", h("label.label", { for: control.id }, label), content, note, refusal);
  return {
    element,
    control,
    /** Shows a problem in the service's words, or with none clears it. */
    refuse(problem, ...actions) {
      control.ariaInvalid = problem ? "true" : null;
      fill(refusal, problem && notice("error", h("p", problem.message), actions));
      if (!problem) return;
      for (let part = element; part; part = part.parentElement) if (part.tagName === "DETAILS") part.open = true;
    },
  };
}

/** `onChange` hears the new text, or undefined for the default. The service judges it, so nothing is checked here. */
export function optionField(name, schema, value, onChange = () => {}) {
  const isFixed = "fixed" in schema;
  const choices = isFixed ? null : schema.type === "boolean" ? ["true", "false"] : schema.enum;
  const control = choices ? select(choices, schema, value) : input(schema, isFixed ? optionText(schema.fixed) : value);
  const list = SUGGESTIONS[name]?.map((each) => h("option", { value: each }));
  const datalist = list && h("datalist", { id: newId() }, list);
  if (datalist) control.setAttribute("list", datalist.id);
  control.name = name;
  control.disabled = isFixed;
  control.addEventListener("change", () => onChange(control.value.trim() || undefined));
  const hint = isFixed ? "The pipeline sets this." : schema.description;
  return frame(labelOf(name), control, { hint, content: [control, datalist] });
}

function input(schema, value) {
  const inputmode = { integer: "numeric", number: "decimal" }[schema.type];
  const placeholder = optionText(schema.default);
  return h("input", { value, inputmode, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
}

function select(choices, schema, value = "") {
  const usual = optionText(schema.default);
  const shown = (text) => schema.labels?.[text] ?? { true: "yes", false: "no" }[text] ?? text;
  const chosen = value === usual ? "" : value;
  const values = new Set(["", ...choices.filter((each) => each !== usual), chosen]);
  const optionOf = (each) => h("option", { value: each, selected: each === chosen }, shown(each || usual) || "unset");
  return h("select", [...values].map(optionOf));
}

const asPair = (item) => (Array.isArray(item) ? item : [item, item]);

/** One of a few choices, as radio buttons. An item is a word, or a pair of a value and its label. */
export function choice(selector, label, items, chosen, onChange) {
  const name = newId();
  const itemOf = ([value, text]) => {
    const attributes = { type: "radio", name, checked: value === chosen, "data-key": `${label} ${value}` };
    return h("label", h("input", { ...attributes, onchange: () => onChange(value) }), h("span", text));
  };
  return h(`div.choice${selector}`, { role: "radiogroup", "aria-label": label }, items.map(asPair).map(itemOf));
}

/** As `choice`, but a small menu within a line. */
export function menu(label, items, chosen, onChange) {
  const options = items.map(asPair).map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const onchange = (event) => onChange(event.target.value);
  return h("select.menu", { "aria-label": label, "data-key": label, onchange }, options);
}

export function disclosure(title, ...content) {
  return h("details.disclosure", h("summary", title), h("div.fields", content));
}
