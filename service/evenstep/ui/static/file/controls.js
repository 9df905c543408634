// Every option of a pipeline: the common ones in view, and the others a click away.

import { button, h } from "../lib/dom.js";
import { disclosure, labelOf, optionField } from "../parts/fields.js";
import { columnPicker } from "./column-picker.js";
import { COLUMNS, COVARIATES, controlFor, DELIVERY, GRID, OUTPUT, PARSING } from "./options.js";
import { session } from "./session.js";
import { FORMATS } from "./source.js";

const COMMON_GRID = ["step", "tz", "agg", "fill"];
const COMMON_MODEL = [
  "threshold",
  "direction",
  "min_change",
  "silence",
  "horizon",
  "backtest",
  "future_columns",
  "holidays",
];
const ROLES = [...COLUMNS, ...COVARIATES];
const PLACEHOLDERS = { backtest: "off", silence: "off", holidays: "none" };

/** `onChange` is called once the session has a new value. */
export function controlsFor(pipeline, onChange) {
  const { source } = session;
  const fields = new Map();

  function setOptions(changes) {
    session.options = { ...session.options, ...changes };
    onChange();
  }

  /** A column has one role, so it leaves any other that the user gave it. */
  function setRole(name, chosen) {
    const changes = { [name]: chosen?.join(",") };
    for (const other of ROLES.filter((each) => each !== name && session.options[each])) {
      const kept = session.options[other].split(",").filter((column) => !chosen?.includes(column));
      changes[other] = kept.join(",") || undefined;
    }
    setOptions(changes);
  }

  function fieldOf(name) {
    const usual = name === "explain" ? true : PLACEHOLDERS[name];
    const schema = { ...pipeline.options[name], ...(usual && { default: usual }) };
    return ROLES.includes(name)
      ? columnPicker(name, schema, (chosen) => setRole(name, chosen))
      : optionField(name, schema, session.options[name], (value) => setOptions({ [name]: value }));
  }

  function take(names) {
    const fresh = names.filter((name) => name in pipeline.options && !fields.has(name));
    return fresh.map((name) => fields.set(name, fieldOf(name)).get(name).element);
  }

  function sourceField(name, schema) {
    const setSource = (value) => {
      source[name] = value;
      onChange();
    };
    return fields.set(name, optionField(name, schema, source[name], setSource)).get(name).element;
  }

  const section = (title, common, more) => h("section", h("h2", title), h("div.fields.common", common), more);
  const labels = Object.fromEntries(FORMATS.map(({ type, label }) => [type, label]));
  const format = sourceField("format", { enum: Object.keys(labels), labels, default: source.namedFormat });
  const charset = sourceField("charset", { default: "utf-8", description: "Of a CSV or JSON file." });
  const columns = section("Columns", take(COLUMNS), disclosure("How the file is read", format, charset, take(PARSING)));
  const holidays = "future_columns" in pipeline.options ? [] : ["holidays"];
  const grid = section(
    "Grid",
    take(COMMON_GRID),
    disclosure("More on the grid", take([...GRID, ...holidays, "features"])),
  );
  const output = h("section", disclosure("What the download holds", take([...OUTPUT, ...DELIVERY])));
  const [common, others] = [take(COMMON_MODEL), take(Object.keys(pipeline.options))];
  const model =
    common.length + others.length > 0 &&
    section("Model", common, others.length > 0 && disclosure("More on the model", others));

  return {
    element: h("div.card.controls", { role: "group", "aria-label": "Options" }, columns, grid, model, output),

    /** Shows what the service found, where the user has set nothing. */
    update(inspection) {
      for (const name of ROLES) fields.get(name)?.update(inspection, session.options[name]);
      const steps = Object.keys(inspection?.steps ?? {});
      fields.get("step").control.placeholder =
        steps.length === 1 && !session.options.step ? `auto (${steps[0]})` : "auto";
      if (fields.has("horizon")) {
        const usual = pipeline.options.horizon.default ?? "";
        fields.get("horizon").control.placeholder = session.options.future_columns ? "all that is known" : usual;
      }
      fields.get("tz").control.placeholder = (!session.options.tz && inspection?.tz) || "";
    },

    /** Shows a refusal beside its control, or with none clears it. Gives that control's label and a way to it. */
    refuse(problem) {
      for (const field of fields.values()) field.refuse(null);
      const name = problem && controlFor(problem);
      const field = fields.get(name);
      if (!field || field.control.disabled) return null;
      field.refuse(problem, this.skipButton(problem));
      return { label: labelOf(name), element: field.element, control: field.control };
    },

    skipButton(problem) {
      const { control } = fields.get("on_error");
      const skip = () => {
        control.value = "skip";
        setOptions({ on_error: "skip" });
      };
      return (
        problem.series !== undefined &&
        !control.disabled &&
        control.value !== "skip" &&
        button(".small", "Leave out such series", skip)
      );
    },
  };
}
