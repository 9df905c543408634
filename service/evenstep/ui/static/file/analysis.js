// All that is fetched to chart a file with one pipeline and its options.

import { Problem } from "../lib/api.js";
import { optionText } from "../parts/fields.js";
import { COLUMNS, COVARIATES, fixedOptions, freeOptions, OUTPUT, omit, PARSING, pick, SHARED } from "./options.js";
import { requestsFor } from "./requests.js";

/** A cell takes up to 130 bytes of JSON, and a browser's strings end at about 500 million characters. */
export const MOST_CELLS = 3_000_000;
export const MOST_READINGS = 10_000_000;
const TUNING = ["threshold", "direction", "min_change", "silence", "quantiles", "season"];
const READING = [...COLUMNS, ...COVARIATES, ...PARSING, "tz", "snap", "agg", "step"];

/**
 * Gives the `inspection` and the value columns that are `targets`. Unless the file is too large to draw, also the
 * tables `readings`, `result`, and where they apply `grid` and `scores`, with `onlyColumn` if they hold one of several.
 */
export async function analyse({ source, pipeline, options, column }, { onInspection, ...settings }) {
  const post = requestsFor(source, settings);
  const inspection = await post.json("Reading the file", "v1/inspect", {
    query: { pipeline: pipeline.name, ...options },
    dependsOn: [pipeline.version, omit(options, TUNING)],
  });
  onInspection(inspection);
  if (inspection.refusal) throw new Problem(inspection.refusal);

  const fixed = fixedOptions(pipeline);
  const targets = inspection.value_columns.filter((name) => !inspection.covariates.includes(name));
  const load = Math.max(inspection.cells / MOST_CELLS, inspection.rows / MOST_READINGS);
  // A configured pipeline may need every column.
  const isNarrowed = targets.length > 1 && load * targets.length > 0.5 && !Object.keys(fixed).length;
  const onlyColumn = isNarrowed ? (targets.includes(column) ? column : targets[0]) : null;
  const drawn = onlyColumn ? [onlyColumn] : targets;
  if (load * drawn.length > 1) return { pipeline, inspection, targets };

  const narrowed = isNarrowed && withOnly(drawn, options, inspection);
  const query = freeOptions(pipeline, { ...omit(options, OUTPUT), ...narrowed, explain: "true" });
  const all = { ...query, ...Object.fromEntries(Object.keys(fixed).map((name) => [name, optionText(fixed[name])])) };
  const run = (title, asked) =>
    post.table(title, `v1/pipelines/${pipeline.name}`, {
      query: asked,
      timeFormat: fixed.time_format,
      dependsOn: [pipeline.version, asked],
    });

  const result = await run("Running the pipeline", query);
  const readings = await post.table("Fetching the readings", "v1/readings", {
    query: { pipeline: pipeline.name, ...pick(query, READING) },
    timeFormat: fixed.time_format,
    dependsOn: pick(all, READING),
  });
  const hasGrid = [...result.columns.keys()].some((name) => name.endsWith("_imputed"));
  const isBuiltIn = [null, "anomaly", "outliers"].includes(pipeline.model);
  const isWhole = (isBuiltIn && !fixed.only && !fixed.tail && !fixed.since) || result.times.length >= inspection.cells;
  const grid = hasGrid && isWhole ? result : await history(post, all, drawn, inspection);
  const hasScores = all.backtest && !fixed.only && !fixed.columns;
  const scores = hasScores ? await run("Scoring the back-test", { ...query, only: "scores" }) : undefined;
  return { pipeline, inspection, targets, onlyColumn, result, readings, grid, scores };
}

/** The grid that the model saw, for a pipeline that does not return it. */
async function history(post, options, columns, inspection) {
  const query = {
    ...pick(options, options.step === "B" ? [...SHARED, "holidays"] : SHARED),
    ...(inspection.covariates.length > 0 && withOnly(columns, options, inspection)),
  };
  try {
    return await post.table("Fetching the history", "v1/pipelines/preprocess", { query, dependsOn: query });
  } catch (error) {
    if (error.status !== 422) throw error;
    return undefined; // a config has replaced `preprocess`, or set what a query string cannot
  }
}

/** The changes to the options that leave the same series, with just these value columns. */
function withOnly(columns, options, inspection) {
  const changes = { value_columns: columns.join(","), id_column: inspection.id_column?.join(",") };
  const isKept = (entry) => columns.some((name) => entry.trim().toLowerCase().startsWith(`${name.toLowerCase()}:`));
  for (const name of ["agg", "fill", "direction"].filter((each) => options[each]?.includes(":"))) {
    changes[name] = options[name].split(",").filter(isKept).join(",") || undefined;
  }
  return changes;
}
