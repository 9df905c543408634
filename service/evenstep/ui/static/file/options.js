// The options by what they affect, which decides where each is shown and which requests carry it.

export const COLUMNS = ["id_column", "time_column", "value_columns"];
export const COVARIATES = ["future_columns", "past_columns"];
export const PARSING = ["sheet", "dayfirst", "decimal", "time_unit", "missing_values", "on_error"];
export const GRID = ["step", "agg", "fill", "tz", "start", "end", "origin", "snap", "max_gap", "edges"];
/** These shape the download. The chart needs every row and column. */
export const OUTPUT = ["only", "explain", "columns", "tail", "since", "schema", "time_format"];
export const DELIVERY = ["timeout_ms", "priority"];
/** These belong to the file, and stay when another pipeline is chosen. */
export const SHARED = [...COLUMNS, ...PARSING, ...GRID, ...DELIVERY];

export function pick(options, names) {
  return Object.fromEntries(Object.entries(options).filter(([name]) => names.includes(name)));
}

export function omit(options, names) {
  return Object.fromEntries(Object.entries(options).filter(([name]) => !names.includes(name)));
}

export function fixedOptions(pipeline) {
  const fixed = Object.entries(pipeline.options).filter(([, schema]) => "fixed" in schema);
  return Object.fromEntries(fixed.map(([name, schema]) => [name, schema.fixed]));
}

/** Those that a request to this pipeline may carry. */
export function freeOptions(pipeline, options) {
  return omit(pick(options, Object.keys(pipeline.options)), Object.keys(fixedOptions(pipeline)));
}

const CONTROL_BY_CODE = {
  ambiguous_number: "decimal",
  ambiguous_time: "dayfirst",
  invalid_id: "id_column",
  invalid_number: "missing_values",
  invalid_time: "time_column",
  malformed_body: "format",
  missing_covariate: "future_columns",
  short_history: "backtest",
  sparse_grid: "step",
  too_many_cells: "step",
  too_many_columns: "value_columns",
  too_much_work: "step",
  unsupported_charset: "charset",
  unsupported_format: "format",
  wrong_charset: "charset",
};

/** The name of the control that can fix this refusal. */
export function controlFor(problem) {
  return problem.option ?? CONTROL_BY_CODE[problem.code];
}
