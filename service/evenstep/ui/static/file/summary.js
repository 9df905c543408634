// How the file was understood.

import { h } from "../lib/dom.js";
import { count, number, percent } from "../lib/numbers.js";
import { isDaily, timeText } from "../lib/time.js";
import { facts } from "../parts/data-table.js";
import { notice } from "../parts/states.js";
import { gapCounter } from "./ranking.js";

const MOST_LISTED = 8;

export function summaryOf(analysis, ranking, zone) {
  const { inspection, grid } = analysis;
  const steps = Object.keys(inspection.steps);
  const time = (text) => timeText(Date.parse(text), zone, steps.every(isDaily));
  const flagged = ranking?.series.filter(({ flags }) => flags > 0);
  const span =
    inspection.first && h("span.span", h("span", time(inspection.first)), " to ", h("span", time(inspection.last)));
  return facts([
    ["Rows", number(inspection.rows)],
    ["Series", number(inspection.series)],
    steps.length > 0 && ["Step", steps[0], steps.length > 1 && `and ${count(steps.length - 1, "other")}`],
    grid && gapsFact(analysis),
    ranking?.series[0]?.flags >= 0 && [
      "Flags",
      number(flagged.reduce((sum, { flags }) => sum + flags, 0)),
      flagged.length > 0 && inspection.series > 1 && `in ${number(flagged.length)} series`,
    ],
    span && [`Span (${zone})`, span],
  ]);
}

function gapsFact(analysis) {
  const counts = analysis.grid.ids.map(gapCounter(analysis));
  const total = (name) => counts.reduce((sum, each) => sum + each[name], 0);
  return ["Gaps", number(total("gaps")), total("gaps") > 0 && `${percent(total("empty") / total("cells"))} of cells`];
}

/** What the user would otherwise not know was left out. */
export function remarksOn({ inspection, result, onlyColumn }) {
  const { ignored_columns: ignored } = inspection;
  const errors = [
    ...new Map([...inspection.errors, ...(result?.errors ?? [])].map((error) => [error.id, error])).values(),
  ];
  const skipped = Math.max(inspection.skipped_series, errors.length);
  const hint = result?.header("X-Hint");
  const names =
    ignored.slice(0, MOST_LISTED).join(", ") +
    (ignored.length > MOST_LISTED ? ` and ${ignored.length - MOST_LISTED} more` : "");
  const causes = h(
    "ul",
    errors.slice(0, MOST_LISTED).map(({ detail }) => h("li", detail)),
  );
  return [
    ignored.length > 0 && notice("info", `Left out: ${names}. Give a column a role to use it.`),
    skipped > 0 && notice("warning", h("details", h("summary", `${number(skipped)} series left out`), causes)),
    hint && notice("warning", hint.replace(/(%[0-9A-F]{2})+/g, decodeURIComponent)),
    onlyColumn &&
      notice(
        "info",
        "The file is large, so the chart, gaps and flags are of one column at a time. The download has all.",
      ),
  ];
}
