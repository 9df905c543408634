// What is drawn for one column of one series. A layer has a `kind`, a `label`, a `color`, and `times` in order.

import { number } from "../lib/numbers.js";
import { cellOf, rowAt } from "../lib/table.js";

const OWN_SUFFIX = /^_(imputed|score|anomaly|expected|lower|upper|reason|forecast|model|q[\d.e-]+)$/;

/** The columns that can be charted: each value column, then features and a model's other outputs. */
export function chartedColumns(table, valueColumns) {
  const names = [...table.columns.keys()];
  const stems = names.filter((name) => /._(imputed|forecast)$/s.test(name)).map((name) => name.replace(/_[a-z]+$/, ""));
  const values = new Set([...stems, ...(stems.length ? [] : valueColumns)]);
  const isPart = (name) => values.has(name.replace(/_[^_]*$/, "")) && OWN_SUFFIX.test(name.match(/_[^_]*$/)?.[0]);
  const others = table.isEvents ? [] : names.filter((name) => table.columns.get(name).kind === "number");
  return [...new Set([...values, ...others.filter((name) => !isPart(name))])];
}

/** Each of `readings`, `grid` and `result` is a series or undefined. The last two may be the same. */
export function layersOf(name, { readings, grid, result }) {
  const future = result && result !== grid ? futureLayers(name, result) : [];
  const own = (suffix) => grid?.columns.get(name + suffix)?.values;
  const layers = [];
  // Rows that carry only covariates are not history.
  const isAhead = future.length && !result.columns.has("cutoff") && result.columns.has(`${name}_forecast`);
  const times = isAhead ? grid?.times.subarray(0, rowAt(grid.times, result.times[0])) : grid?.times;
  if (own("_lower")) {
    layers.push({
      kind: "band",
      label: "Normal band",
      color: "band",
      times,
      values: own("_lower"),
      upper: own("_upper"),
    });
  }
  if (readings?.columns.has(name)) {
    const { values } = readings.columns.get(name);
    layers.push({ kind: "dots", label: "Readings", color: "reading", times: readings.times, values });
  }
  if (own("_expected")) {
    layers.push({ kind: "line", label: "Expected", color: "expected", isFaint: true, times, values: own("_expected") });
  }
  if (own("")) layers.push({ kind: "line", label: "Grid", color: "line", isMain: true, times, values: own("") });
  if (own("") && own("_imputed")?.includes(1)) {
    const imputed = own("_imputed");
    const values = own("").map((value, row) => (imputed[row] ? value : NaN));
    const layer = { kind: "dots", label: "Imputed", color: "imputed", isHollow: true, times, values };
    if (values.some(Number.isFinite)) layers.push(layer);
  }
  return [...layers, ...future];
}

/** Each flagged cell of the series, in order of time. */
export function flagsOf(name, series) {
  const flagged = series?.columns.get(`${name}_anomaly`)?.values ?? [];
  const flags = [];
  for (let row = flagged.indexOf(1); row >= 0; row = flagged.indexOf(1, row + 1)) {
    const [value, expected, score, reason] = ["", "_expected", "_score", "_reason"].map((suffix) =>
      cellOf(series.columns.get(name + suffix), row),
    );
    flags.push({ start: series.times[row], column: name, value, expected, score, reason });
  }
  return flags;
}

/** For flags or events. One that has no `value` is drawn at that of `grid`. */
export function flagLayer(label, flags, grid) {
  const sorted = flags.toSorted((a, b) => a.start - b.start);
  const onGrid = ({ start, column }) => {
    const row = rowAt(grid?.times ?? [], start);
    return grid?.times[row] === start ? cellOf(grid.columns.get(column), row) : null;
  };
  return {
    kind: "flags",
    label,
    color: "flag",
    times: sorted.map((flag) => flag.start),
    values: sorted.map((flag) => flag.value ?? onGrid(flag) ?? NaN),
    reasons: sorted.map((flag) => flag.reason),
    scores: sorted.map((flag) => flag.score),
    scoreName: flags.some((flag) => "end" in flag) ? "peak score" : "score",
  };
}

/** From the first time to the last at which anything is drawn. A series of nulls has the span of its rows. */
export function extentOf(layers) {
  const filled = layers.filter(({ times, values }) => values && times.length);
  const edgesOf = ({ kind, times, values }) => {
    const isDrawn = (value, row) => row < times.length && (kind === "flags" || !Number.isNaN(value));
    return [times[values.findIndex(isDrawn)], times[values.findLastIndex(isDrawn)]];
  };
  const drawn = filled.flatMap(edgesOf).filter(Number.isFinite);
  const edges = drawn.length ? drawn : filled.flatMap(({ times }) => [times[0], times.at(-1)]);
  return edges.length ? [Math.min(...edges), Math.max(...edges)] : [0, 0];
}

function futureLayers(name, result) {
  const cutoffs = result.columns.get("cutoff")?.values;
  const isForecast = result.columns.has(`${name}_forecast`);
  const middle = result.columns.get(isForecast ? `${name}_forecast` : name);
  if (middle?.kind !== "number" || result.columns.has(`${name}_anomaly`) || !result.times.length) return [];
  const quantiles = [...result.columns]
    .filter(([each]) => each.startsWith(`${name}_q`))
    .map(([each, { values }]) => ({ level: Number(each.slice(name.length + 2)), values }))
    .filter(({ level }) => level > 0 && level < 1)
    .sort((a, b) => a.level - b.level);

  const layers = lanesOf(result.times, cutoffs).flatMap((rows) => {
    const times = rows.map((row, i) => result.times[row ?? rows[i - 1]]);
    const take = (values) => rows.map((row) => values[row] ?? NaN);
    const bands = quantiles.slice(0, Math.ceil(quantiles.length / 2)).map((low, i) => {
      const high = quantiles.at(-1 - i);
      const shared = { times, values: take(low.values) };
      if (low === high)
        return { ...shared, kind: "line", label: `Quantile ${low.level}`, color: "expected", isFaint: true };
      const label = `${number(100 * (high.level - low.level))}% band`;
      return { ...shared, kind: "band", label, color: "forecast-band", upper: take(high.values) };
    });
    const label = isForecast ? "Forecast" : "Result";
    return [...bands, { kind: "line", label, color: "forecast", isMain: true, times, values: take(middle.values) }];
  });
  return cutoffs
    ? [...layers, { kind: "rules", label: "Cutoffs", color: "muted", times: [...new Set(cutoffs)] }]
    : layers;
}

/** A back-test's rows in as few lists as keep each in order of time, with a null between two windows. */
function lanesOf(times, cutoffs) {
  const lanes = [[]];
  let lane = lanes[0];
  for (let row = 0; row < times.length; row++) {
    if (row && cutoffs && cutoffs[row] !== cutoffs[row - 1]) {
      lane = lanes.find((each) => times[each.at(-1)] < times[row]);
      if (lane) lane.push(null);
      else lane = lanes[lanes.push([]) - 1];
    }
    lane.push(row);
  }
  return lanes;
}
