// The series of an analysis, those that most need a look first.

import { count, number, percent } from "../lib/numbers.js";

function columnsEnding(table, suffix, kind) {
  const columns = [...(table?.columns ?? [])].filter(([name, column]) => name.endsWith(suffix) && column.kind === kind);
  return columns.map(([name, { values }]) => [name.slice(0, -suffix.length), values]);
}

function rowsOf(table, id) {
  const position = table?.positions.get(id);
  return position === undefined ? [0, 0] : [table.offsets[position], table.offsets[position + 1]];
}

/** A gap is a run of cells with no reading. A forecast's own cells are none, though the file has rows for them. */
export function gapCounter({ grid, result, targets, inspection }) {
  const columns = columnsEnding(grid, "_imputed", "flag").filter(([name]) => targets.includes(name));
  return (id) => {
    const [first, end] = rowsOf(grid, id);
    const counts = { gaps: 0, empty: 0, cells: 0 };
    let last = end;
    if (inspection.covariates.length && result !== grid) {
      while (last > first && columns.every(([, imputed]) => imputed[last - 1])) last--;
    }
    for (const [, imputed] of columns) {
      counts.cells += last - first;
      for (let row = first; row < last; row++) {
        counts.empty += imputed[row];
        if (imputed[row] && (row === first || !imputed[row - 1])) counts.gaps++;
      }
    }
    return counts;
  };
}

/** Gives the `order` in words, and `series`, each with its `id`, a `remark`, and perhaps the `column` to look at. */
export function rankSeries(analysis) {
  const { result, scores, grid } = analysis;
  const [order, judge] = columnsEnding(result, "_anomaly", "flag").length
    ? ["Most anomalous first", byFlags(result)]
    : scores
      ? ["Worst beside naive first", byError(scores)]
      : result === grid
        ? ["Most empty cells first", byGaps(analysis)]
        : ["In the file's order", () => ({ rank: 0 })];
  return { order, series: result.ids.map((id) => ({ id, ...judge(id) })).sort((a, b) => b.rank - a.rank) };
}

/** By the highest score of a flagged cell. Series with no flag follow, by how near they came to one. */
function byFlags(result) {
  const columns = columnsEnding(result, "_anomaly", "flag");
  return (id) => {
    const [first, end] = rowsOf(result, id);
    let flags = 0;
    let best = { rank: -Infinity };
    for (const [column, flagged] of columns) {
      const scores = result.columns.get(`${column}_score`)?.values ?? [];
      for (let row = first; row < end; row++) {
        const rank = flagged[row] ? scores[row] || 0 : -1 / (1 + (scores[row] || 0));
        flags += flagged[row];
        if (rank > best.rank) best = { rank, column };
      }
    }
    return { ...best, flags, isAlarming: flags > 0, remark: flags ? count(flags, "flag") : "" };
  };
}

function byError(scores) {
  const naive = columnsEnding(scores, "_naive_mae", "number");
  return (id) => {
    const [row, end] = rowsOf(scores, id);
    const ratios = naive.map(([column, errors]) => ({
      column,
      rank: scores.columns.get(`${column}_mae`).values[row] / errors[row],
    }));
    const worst = ratios.filter(({ rank }) => end > row && rank >= 0).sort((a, b) => b.rank - a.rank)[0];
    if (!worst) return { rank: -1 };
    return {
      ...worst,
      isAlarming: worst.rank > 1,
      remark: worst.rank < Infinity ? `${number(worst.rank, 2)}× naive` : "worse",
    };
  };
}

function byGaps(analysis) {
  const gapsOf = gapCounter(analysis);
  return (id) => {
    const { empty, cells } = gapsOf(id);
    return { rank: empty / cells || 0, remark: empty ? `${percent(empty / cells)} empty` : "" };
  };
}
