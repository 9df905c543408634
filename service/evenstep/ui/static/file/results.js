// An analysis on the page: its summary, its series, and the chosen one's chart and details.

import { Chart } from "../chart/chart.js";
import { chartedColumns, flagLayer, flagsOf, layersOf } from "../chart/layers.js";
import { fill, h, place } from "../lib/dom.js";
import { number } from "../lib/numbers.js";
import { cellOf, eventsOf, seriesOf } from "../lib/table.js";
import { isDaily } from "../lib/time.js";
import { menu } from "../parts/fields.js";
import { emptyState } from "../parts/states.js";
import { shownZone, zoneControl } from "../parts/zone.js";
import { MOST_CELLS, MOST_READINGS } from "./analysis.js";
import { detailsCard } from "./details.js";
import { rankSeries } from "./ranking.js";
import { seriesList } from "./series-list.js";
import { session } from "./session.js";
import { remarksOn, summaryOf } from "./summary.js";

const HORIZONS_OF_HISTORY = 3;
const LEAST_CELLS_OF_HISTORY = 48;

/** `onColumn` is called when the user wants a column that the analysis does not hold. */
export function resultsPanel({ signal, tools, onColumn }) {
  const chart = new Chart(signal);
  const summary = h("section.card.padded.stack.tight", { "aria-label": "How the file was understood" });
  const heading = h("div.card-head");
  const list = seriesList(chooseSeries);
  const picture = h("section.card.picture", list.element, h("div.picture-main", heading, chart.element));
  const details = detailsCard((time) => {
    chart.focusOn(time);
    picture.scrollIntoView({ block: "nearest" });
  }, tools);
  const element = h("div.stack");
  let analysis;
  let ranking;
  let request;
  let lastShown;

  /** A series that has a fault opens on the column that has it. */
  function chooseSeries(id) {
    session.id = id;
    if (chosen().isAlarming && !analysis.onlyColumn) session.column = undefined;
    session.writeAddress();
    showSeries();
  }

  function chooseColumn(column) {
    session.id = chosen().id;
    session.column = column;
    session.writeAddress();
    if (analysis.onlyColumn && analysis.targets.includes(column)) onColumn();
    else showSeries();
  }

  function chosen() {
    return ranking.series.find(({ id }) => id === session.id) ?? ranking.series[0];
  }

  function showSeries() {
    const { id, column: suggested } = chosen();
    const zone = shownZone(analysis.inspection.tz);
    const result = seriesOf(analysis.result, id);
    const grid = analysis.grid === analysis.result ? result : seriesOf(analysis.grid, id);
    const held = chartedColumns(analysis.result, analysis.targets);
    const column = [session.column, suggested, held[0]].find((name) => held.includes(name));
    const columns = analysis.onlyColumn ? [...new Set([...analysis.targets, ...held])] : held;
    const layers = layersOf(column, { readings: seriesOf(analysis.readings, id), grid, result });
    const flags = analysis.result.isEvents
      ? eventsOf(analysis.result).filter((event) => event.id === id && event.column === column)
      : result.columns.has(`${column}_anomaly`) && flagsOf(column, result);
    if (flags.length) layers.push(flagLayer("Flags", flags, grid));

    const isDate = isDaily(result.step);
    // While the rows stay the same, so does the zoom.
    const shown = JSON.stringify([id, result.times[0], result.times.length]);
    const content = { layers, zone, isDate, label: `Chart of ${column} of ${id}` };
    chart.show(content, shown === lastShown ? undefined : openingRange(grid, result));
    lastShown = shown;

    const model = cellOf(result.columns.get(`${column}_model`), 0);
    const isAlone = ranking.series.length === 1;
    const title = isAlone && id === "0" && !analysis.inspection.id_column?.length ? session.source.file.name : id;
    const columnControl = columns.length > 1 ? menu("Column", columns, column, chooseColumn) : h("span.muted", column);
    picture.classList.toggle("alone", isAlone);
    fill(
      heading,
      h("div.row.titled", h("h2.name", { title }, title), columnControl, h("span.badge", result.step)),
      zoneControl(analysis.inspection.tz, showAll),
      model && h("p.hint.whole-line", `Model: ${model}`),
    );
    const isScored =
      !result.columns.has(`${column}_expected`) || result.columns.get(`${column}_score`)?.values.some(Number.isFinite);
    details.show({ flags, isScored, scores: analysis.scores, series: result, id, column, request, zone, isDate });
  }

  function showAll() {
    fill(summary, summaryOf(analysis, ranking, shownZone(analysis.inspection.tz)), remarksOn(analysis));
    if (ranking?.series.length) {
      place(element, summary, picture, details.element);
      list.show(ranking, chosen().id);
      showSeries();
      return;
    }
    const limits = `The page draws up to ${number(MOST_CELLS)} cells, from ${number(MOST_READINGS)} readings.`;
    const advice = `${limits} Choose a longer step or fewer columns, or download the result.`;
    const state = !analysis.result
      ? emptyState("Too large to draw", advice)
      : emptyState("No series to show", "The result has no rows.");
    place(element, summary, h("section.card", state), details.element);
    details.show({ request });
  }

  return {
    element,
    show(newAnalysis, newRequest) {
      analysis = newAnalysis;
      request = newRequest;
      ranking = analysis.result && rankSeries(analysis);
      showAll();
    },
  };
}

/** A forecast opens with enough history to judge it by. All of it would leave the forecast too small to see. */
function openingRange(grid, result) {
  const isForecast = result.times.length > 0 && [...result.columns.keys()].some((name) => name.endsWith("_forecast"));
  if (!grid || grid === result || !isForecast) return null;
  const start = grid.times.findLastIndex((time) => time < result.times[0]);
  const cells = Math.max(
    (result.columns.has("cutoff") ? 1 : HORIZONS_OF_HISTORY) * result.times.length,
    LEAST_CELLS_OF_HISTORY,
  );
  return start > cells ? [grid.times[start - cells], result.times.at(-1)] : null;
}
