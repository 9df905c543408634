// The controls for trying another threshold.

import { button, fill, h } from "../lib/dom.js";
import { count } from "../lib/numbers.js";
import { frame } from "../parts/fields.js";

/** `onChange` hears the threshold as text, or undefined for the stream's own. */
export function thresholdTrial(initial, onChange) {
  const input = h("input", { inputmode: "decimal", value: initial, autocomplete: "off" });
  const slider = h("input", { type: "range", min: 0.5, max: 6, step: 0.1, "aria-label": "Threshold" });
  const reset = button(".small", "Reset", () => choose(""));
  const field = frame("Try another threshold", input, { content: h("div.row.trial-controls", input, slider, reset) });
  const outcome = h("p", { role: "status" });
  const element = h("section.card.padded.trial", field.element, outcome);
  let shown;
  input.addEventListener("change", () => choose(input.value.trim()));
  slider.addEventListener("change", () => choose(slider.value));
  slider.addEventListener("input", () => {
    input.value = slider.value;
  });

  function choose(text) {
    input.value = text;
    onChange(text || undefined);
  }

  function show({ stream, pipeline, column, grid, refusal, tried, recorded }) {
    const isCounted = ({ start, reason }) => start >= grid.times[0] && reason !== "silent";
    const [triedCount, recordedCount] = [tried, recorded].map((events) => events?.filter(isCounted).length);
    const state = JSON.stringify([column, refusal?.message, triedCount, recordedCount, input.value]);
    element.hidden = pipeline.model !== "anomaly";
    if (element.hidden || state === shown) return;
    shown = state;

    const schema = pipeline.options.threshold;
    const setting = schema.fixed ?? stream.options.threshold ?? schema.default;
    const own = (setting.constructor === Object ? setting[column] : setting) ?? "";
    input.placeholder = own;
    slider.value = input.value || own;
    field.refuse(refusal);
    if (!tried) {
      fill(outcome, h("span.muted", "See what another threshold would have flagged. The stream does not change."));
      return;
    }
    fill(
      outcome,
      h("b", `${count(triedCount, "event")} in the kept history,`),
      ` where the stream raised ${recordedCount} at its own ${own || "threshold"}. `,
      h("span.muted", "Silence is not counted, and the stream is unchanged."),
    );
  }

  return { element, show };
}
