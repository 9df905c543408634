// What is sent: a `file`, with the `format` and `charset` that it is declared to have.

const XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
export const FORMATS = [
  { label: "CSV", type: "text/csv", endings: ["csv", "tsv", "txt"] },
  { label: "Excel", type: XLSX, endings: ["xlsx", "xlsm"] },
  { label: "JSON", type: "application/json", endings: ["json"] },
  { label: "NDJSON", type: "application/x-ndjson", endings: ["ndjson", "jsonl"] },
  { label: "Parquet", type: "application/vnd.apache.parquet", endings: ["parquet", "pq"] },
  { label: "Arrow", type: "application/vnd.apache.arrow.stream", endings: ["arrows", "arrow", "feather"] },
];
const ENCODINGS = { gz: "gzip", zst: "zstd" };

/** The format is told by the name, as on the command line. One with another ending is tried as CSV. */
export function sourceOf(file) {
  const [, stem, ending, compression] = file.name.match(/^(.*?)(?:\.(?!gz$|zst$)(\w+))?(?:\.(gz|zst))?$/is);
  const { type } = FORMATS.find(({ endings }) => endings.includes(ending?.toLowerCase())) ?? FORMATS[0];
  return { file, stem, namedFormat: type, encoding: ENCODINGS[compression?.toLowerCase()], cache: new Map() };
}

export function pastedSource(text) {
  const isRowOnEachLine = /^\s*\{.*\}\s*\n\s*\{/.test(text);
  const ending = isRowOnEachLine ? "ndjson" : /^\s*[[{]/.test(text) ? "json" : "csv";
  return { ...sourceOf(new File([text], `pasted.${ending}`)), isOnlyHere: true };
}

export function headersOf({ format, namedFormat, charset, encoding }) {
  const type = format ?? namedFormat;
  return {
    "Content-Type": charset ? `${type}; charset=${encodeURIComponent(charset)}` : type,
    ...(encoding && { "Content-Encoding": encoding }),
  };
}
