// A back-test's scores, beside those of the naive forecast.

import { h } from "../lib/dom.js";
import { NONE, number, percent } from "../lib/numbers.js";
import { cellOf, seriesOf } from "../lib/table.js";
import { plainTable } from "../parts/data-table.js";

const SCORES = ["mae", "naive_mae", "rmse", "mase", "smape", "coverage"];

export function scoresPanel(scores, id, column) {
  if (!scores.columns.has(`${column}_mae`)) return h("p.muted.padded", "This column has no scores.");
  const scoresOf = (get) => Object.fromEntries(SCORES.map((name) => [name, get(`${column}_${name}`)]));
  const own = scoresOf((name) => cellOf(seriesOf(scores, id)?.columns.get(name), 0));
  const isScored = (_, row) =>
    ["mae", "naive_mae"].every((name) => cellOf(scores.columns.get(`${column}_${name}`), row) !== null);
  const mean = scoresOf((name) => {
    const values = scores.columns.get(name)?.values.filter(isScored).filter(Number.isFinite) ?? [];
    return values.length ? values.reduce((sum, value) => sum + value, 0) / values.length : null;
  });
  const rows = [
    { name: "This series", ...own },
    ...(scores.ids.length > 1 ? [{ name: "Mean of all series", ...mean }] : []),
  ];
  const numeric = (title, cell) => ({ title, cell, style: ".numeric" });
  const columns = [
    { title: "Of", cell: (row) => row.name },
    numeric("Mean error", (row) => h("b", number(row.mae, 4))),
    numeric("Naive forecast's", (row) => number(row.naive_mae, 4)),
    { title: "Beside naive", cell: verdict },
    numeric("RMSE", (row) => number(row.rmse, 4)),
    numeric("MASE", (row) => number(row.mase, 3)),
    numeric("sMAPE", (row) => percent(row.smape)),
    numeric("In the band", (row) => percent(row.coverage)),
  ];
  const note = "Each window is forecast from the cells before its cutoff. The naive forecast repeats the last season.";
  return [plainTable("Back-test scores", columns, rows), h("p.hint.padded", note)];
}

function verdict({ mae, naive_mae: naive }) {
  if (mae === null || naive === null) return NONE;
  if (mae === naive) return h("span.badge", "the same");
  if (mae < naive) return h("span.badge.good", `${percent(1 - mae / naive)} less error`);
  return h("span.badge.alarm", naive ? `${percent(mae / naive - 1)} more error` : "more error");
}
