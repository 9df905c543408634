// From a parsed JSON reply to flat typed arrays, which a worker can hand over without a copy.

/** A column's `kind` is "number", "time", "flag" or "text". A null is NaN, and text is an index into `words`. */
export function packReply({ series, errors }, timeFormat) {
  const toTime = timeFormat === "iso" ? Date.parse : timeFormat === "epoch_s" ? (time) => time * 1000 : Number;
  const names = Object.keys(series[0]?.columns ?? {});
  const isEvents = names.join() === "end,column,reason,score";
  const offsets = new Uint32Array(series.length + 1);
  for (const [i, each] of series.entries()) offsets[i + 1] = offsets[i] + each.timestamps.length;

  function pack(listOf, ArrayType, convert) {
    const values = new ArrayType(offsets.at(-1));
    let row = 0;
    for (const each of series) for (const value of listOf(each)) values[row++] = convert(value);
    return values;
  }

  function packColumn(name) {
    const listOf = (each) => each.columns[name];
    if (isEvents ? name === "end" : name === "cutoff" && !names.includes("cutoff_imputed")) {
      return { kind: "time", values: pack(listOf, Float64Array, (value) => (value === null ? NaN : toTime(value))) };
    }
    const isSet = (value) => value !== null;
    const type = typeof listOf(series.find((each) => listOf(each).some(isSet)) ?? series[0]).find(isSet);
    if (type === "boolean") return { kind: "flag", values: pack(listOf, Uint8Array, Number) };
    if (type !== "string") return { kind: "number", values: pack(listOf, Float64Array, (value) => value ?? NaN) };
    const codes = new Map();
    const values = pack(listOf, Uint32Array, (word) => codes.get(word) ?? codes.set(word, codes.size).size - 1);
    return { kind: "text", values, words: [...codes.keys()] };
  }

  return {
    ids: series.map((each) => String(each.id)),
    steps: series.map((each) => each.step),
    errors,
    isEvents,
    offsets,
    times: pack((each) => each.timestamps, Float64Array, toTime),
    columns: new Map(names.map((name) => [name, packColumn(name)])),
  };
}
