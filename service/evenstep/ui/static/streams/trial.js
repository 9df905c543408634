// The controls for trying another threshold.

import { button, fill, h } from "../lib/dom.js";
import { count } from "../lib/numbers.js";
import { frame } from "../parts/fields.js";

/** `onChange` hears the threshold as text, or undefined for the stream's own. */
export function thresholdTrial(initial, onChange) {
  const input = h("input", {
    inputmode: "decimal",
    value: initial,
    autocomplete: "off",
    onchange: () => choose(input.value.trim()),
  });
  const slider = h("input", {
    type: "range",
    min: 0.5,
    max: 6,
    step: 0.1,
    "aria-label": "Threshold",
    onchange: () => choose(slider.value),
  });
  const reset = button(".small", "Reset", () => choose(""));
  const field = frame("Try another threshold", input, { content: h("div.row.trial-controls", input, slider, reset) });
  const outcome = h("p", { role: "status" });
  const element = h("section.card.padded.trial", field.element, outcome);
  let shown;
  slider.addEventListener("input", () => {
    input.value = slider.value;
  });

  function choose(text) {
    input.value = text;
    onChange(text || undefined);
  }

  /** `tried` and `recorded` count events, the first only during a trial. */
  function show({ stream, pipeline, column, refusal, tried, recorded }) {
    const schema = pipeline.options.threshold;
    const state = JSON.stringify([column, refusal?.message, tried, recorded, input.value]);
    element.hidden = pipeline.model !== "anomaly";
    if (element.hidden || state === shown) return;
    shown = state;
    const setting = schema.fixed ?? stream.options.threshold ?? schema.default;
    const own = setting.constructor === Object ? setting[column] : setting;
    input.placeholder = own ?? "";
    slider.value = input.value || own;
    field.refuse(refusal);
    const ownText = own === undefined ? "its own" : `its own ${own}`;
    fill(
      outcome,
      tried == null
        ? h(
            "span.muted",
            `See what the kept history would have raised at a threshold other than the stream's${own === undefined ? "" : ` ${own}`}. The stream does not change.`,
          )
        : [
            h("b", `${count(tried, "event")} in the kept history,`),
            ` where the stream raised ${recorded} at ${ownText}. `,
            h("span.muted", "Silence is not counted, and the stream is unchanged."),
          ],
    );
  }

  return { element, show };
}
