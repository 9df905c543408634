// Saving the result of the page's request.

import { request } from "../lib/api.js";
import { button, h, saveFile } from "../lib/dom.js";
import { menu } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { FORMATS, headersOf } from "./source.js";

const WRITTEN = FORMATS.filter(({ label }) => ["CSV", "Parquet", "JSON", "Arrow"].includes(label));

/** `onDownload` hears the chosen format. */
export function downloadControl(onDownload) {
  const format = menu(
    "Format of the download",
    WRITTEN.map(({ label }) => label),
    "CSV",
    () => {},
  );
  const start = () => onDownload(WRITTEN[format.selectedIndex]);
  return h("div.row", format, button(".small.primary", [icon("download"), "Download"], start));
}

export async function download({ source, pipeline, options }, { type, endings }, settings) {
  const headers = { ...headersOf(source), Accept: type };
  const reply = await request("POST", `v1/pipelines/${pipeline.name}`, {
    query: options,
    headers,
    body: source.file,
    ...settings,
  });
  saveFile(new Blob([reply.body], { type }), `${source.stem}-${pipeline.name}.${endings[0]}`);
}
