// Below the chart: the series' flags, scores and rows, and the request as code.

import { button, fill, h, saveFile } from "../lib/dom.js";
import { NONE, number, score } from "../lib/numbers.js";
import { cellOf } from "../lib/table.js";
import { timeText } from "../lib/time.js";
import { codeBlock } from "../parts/code.js";
import { pagedTable } from "../parts/data-table.js";
import { choice } from "../parts/fields.js";
import { reasonText } from "../parts/reasons.js";
import { scoresPanel } from "./scores.js";
import { configSnippet, curlSnippet, pythonSnippet } from "./snippets.js";

const SNIPPETS = { curl: curlSnippet, Python: pythonSnippet, Config: configSnippet };
const MOST_COLUMNS_SHOWN = 50;

/** `onFlag` hears the time of a flag that the user wants to see. */
export function detailsCard(onFlag, tools) {
  const tabs = h("div");
  const body = h("div");
  let chosen;
  let offered;

  function show(shown) {
    const { flags, scores, series, id, column, request } = shown;
    const panels = new Map([
      ...(flags ? [["Flags", () => flagsPanel(shown, onFlag)]] : []),
      ...(scores ? [["Scores", () => scoresPanel(scores, id, column)]] : []),
      ...(series ? [["Rows", () => rowsPanel(shown)]] : []),
      ...Object.entries(SNIPPETS).map(([name, write]) => [name, () => codePanel(write(request), request.source, name)]),
    ]);
    const names = [...panels.keys()];
    if (names[0] !== offered || !panels.has(chosen)) [chosen] = names;
    [offered] = names;
    const choose = (name) => {
      chosen = name;
      fill(body, panels.get(name)());
    };
    fill(tabs, choice(".tabs", "Details", names, chosen, choose));
    choose(chosen);
  }

  return { element: h("section.card", h("div.card-head.tabbed", tabs, tools), body), show };
}

function flagsPanel({ flags, isScored, zone, isDate }, onFlag) {
  if (!flags.length) {
    return h(
      "p.muted.padded",
      isScored
        ? "Nothing is flagged in this column."
        : "No cell has a score: the series is too short. The detector needs 200 cells with readings.",
    );
  }
  const link = ({ start }) => button(".link", timeText(start, zone, isDate), () => onFlag(start));
  const numeric = (title, name, write = number) => ({
    title,
    name,
    style: ".numeric",
    cell: (flag) => write(flag[name]),
  });
  const columns = [
    { title: `Time (${zone})`, name: "start", cell: link },
    { title: "Reason", name: "reason", cell: (flag) => reasonText(flag.reason) },
    numeric("Value", "value"),
    numeric("Expected", "expected"),
    numeric("Score", "score", score),
  ];
  return pagedTable("Flags").show(
    columns.filter(({ name }) => flags.some((flag) => flag[name] != null)),
    flags,
  );
}

function rowsPanel({ series, zone, isDate }) {
  const columnOf = ([title, column]) => {
    const write = {
      number,
      time: (time) => timeText(time, zone, isDate),
      flag: (flag) => (flag ? "yes" : "no"),
      text: String,
    };
    const cell = (row) => (cellOf(column, row) === null ? NONE : write[column.kind](cellOf(column, row)));
    return { title, cell, style: column.kind === "number" ? ".numeric" : "" };
  };
  const time = { title: `Time (${zone})`, cell: (row) => timeText(series.times[row], zone, isDate) };
  const columns = [...series.columns].slice(0, MOST_COLUMNS_SHOWN).map(columnOf);
  const isCut = series.columns.size > MOST_COLUMNS_SHOWN;
  return [
    pagedTable("Rows").show([time, ...columns], { length: series.times.length, at: (row) => row }),
    isCut && h("p.hint.padded", `These are the first ${MOST_COLUMNS_SHOWN} columns. The download has all.`),
  ];
}

function codePanel(text, { file, isOnlyHere }, name) {
  const save = button(".link", `Save ${file.name}`, () => saveFile(file, file.name));
  const note = name !== "Config" && h("p.hint", "Run it in the file's folder. ", isOnlyHere && save);
  return h("div.padded.stack.tight", codeBlock(text), note);
}
