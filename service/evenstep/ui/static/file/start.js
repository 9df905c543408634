// The first screen: ways to give a file.

import { preloadPlotly } from "../chart/plotly.js";
import { button, h } from "../lib/dom.js";
import { openDialog } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { EXAMPLES } from "./examples.js";
import { pastedSource, sourceOf } from "./source.js";

export function startScreen(onSource, onExample) {
  const input = h("input", {
    type: "file",
    hidden: true,
    onchange: () => input.files[0] && onSource(sourceOf(input.files[0])),
  });

  function chooseFile() {
    input.click();
    preloadPlotly();
  }

  async function paste() {
    const placeholder = "time,value\n2026-03-02 08:00,60\n2026-03-02 08:01,62";
    const text = h("textarea", { rows: 10, required: true, autofocus: true, spellcheck: "false", placeholder });
    const body = h("label.field", h("span.label", "CSV, JSON, or cells from a spreadsheet"), text);
    if (await openDialog({ title: "Paste your data", action: "Use it", body })) onSource(pastedSource(text.value));
  }

  const cardOf = (example) =>
    h(
      "button.card.example",
      { type: "button", onclick: () => onExample(example) },
      h("b", example.title),
      h("span.muted", example.text),
      h("span.action", example.action, icon("right")),
    );
  return h(
    "div.start",
    h("h1", "See what is in your time series"),
    h("p.lead", "Put raw readings on a regular grid, forecast them, or find their anomalies."),
    h(
      "div.drop-zone",
      h("span.state-icon", icon("upload")),
      h("h2", "Drop a file here"),
      h("p.muted", "CSV, Excel, JSON, Parquet or Arrow, just as it was exported. The service keeps none of it."),
      h("div.row", button(".primary", "Choose a file", chooseFile), button("", "Paste data", paste)),
      input,
    ),
    h("h2.eyebrow", "Or try a made-up example"),
    h("div.examples", EXAMPLES.map(cardOf)),
  );
}
