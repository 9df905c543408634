// The page's request, as code that gives the same result.

import { urlOf } from "../lib/api.js";
import { KEY_FLAG, shellWord } from "../parts/code.js";
import { keyFor } from "../parts/keys.js";
import { DELIVERY, fixedOptions, omit } from "./options.js";
import { headersOf } from "./source.js";

const BUILT_IN_KINDS = { preprocess: null, outliers: "outliers", anomaly: "anomaly", forecast: "forecast" };

/** As a literal of both Python and TOML. */
const quoted = (text) => JSON.stringify(text.toWellFormed()).replaceAll("\x7f", "\\u007f");

export function curlSnippet({ source, pipeline, options }) {
  const headers = { ...headersOf(source), Accept: "text/csv" };
  return [
    `curl --fail-with-body --globoff ${shellWord(urlOf(`v1/pipelines/${pipeline.name}`, options))}`,
    ...(keyFor(false) ? [KEY_FLAG] : []),
    Object.entries(headers)
      .map(([name, value]) => `-H ${shellWord(`${name}: ${value}`)}`)
      .join(" "),
    `--data-binary ${shellWord(`@./${source.file.name}`)}`,
  ].join(" \\\n  ");
}

export function pythonSnippet({ source, pipeline, options }) {
  const entriesOf = (table) => Object.entries(table).map(([name, value]) => `${quoted(name)}: ${quoted(value)}`);
  const dict = (entries) =>
    entries.length ? `{\n${entries.map((entry) => `        ${entry},\n`).join("")}    }` : "{}";
  const headers = entriesOf({ ...headersOf(source), Accept: "application/vnd.apache.parquet" });
  if (keyFor(false)) headers.push('"Authorization": "Bearer " + os.environ["EVENSTEP_API_KEY"]');
  return `import io${keyFor(false) ? "\nimport os" : ""}
from pathlib import Path

import httpx
import pandas as pd

reply = httpx.post(
    ${quoted(urlOf(`v1/pipelines/${pipeline.name}`))},
    params=${dict(entriesOf(options))},
    headers=${dict(headers)},
    content=Path(${quoted(source.file.name)}).read_bytes(),
    timeout=None,
)
if reply.is_error:
    raise RuntimeError(reply.text)
result = pd.read_parquet(io.BytesIO(reply.content))`;
}

export function configSnippet({ source, pipeline, options }) {
  const literal = (name, text) => {
    const isBare = pipeline.options[name].type !== "string" && /^(true|false|(0|[1-9]\d*)(\.\d+)?)$/.test(text);
    return isBare ? text : quoted(text);
  };
  const keys = Object.entries(omit(options, DELIVERY)).map(([name, text]) => `${name} = ${literal(name, text)}`);
  const isBuiltIn = BUILT_IN_KINDS[pipeline.name] === pipeline.model && !Object.keys(fixedOptions(pipeline)).length;
  if (!isBuiltIn) return [`# Add these to [pipelines.${pipeline.name}] in the service's config.`, ...keys].join("\n");
  const stem =
    source.stem
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("_")
      .slice(0, 40) ?? "my";
  return [
    "# Save as evenstep.toml, and run: evenstep serve --config evenstep.toml",
    `[pipelines.${stem}_${pipeline.name}]`,
    ...keys,
    ...(pipeline.model ? [`model = { kind = "${pipeline.model}" }`] : []),
  ].join("\n");
}
