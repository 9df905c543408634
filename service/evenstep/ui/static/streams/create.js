// The dialog that creates a stream.

import { getJson, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { openDialog } from "../parts/dialog.js";
import { disclosure, optionField } from "../parts/fields.js";
import { streamPath } from "./events.js";

const COMMON = ["name", "step", "pipeline", "threshold", "silence", "lateness"];
const USUAL = {
  fill: "ffill",
  agg: "mean",
  direction: "both",
  silence: "10 steps",
  forget_after: "7d",
  lateness: "0s",
};

/** Gives the new stream's name, or undefined. */
export async function createStream() {
  const [openapi, { pipelines }] = await Promise.all([getJson("openapi.json"), getJson("v1/pipelines")]);
  const { parameters } = openapi.paths["/v1/streams/{name}"].put;
  const schemas = Object.fromEntries(parameters.map(({ name, schema }) => [name, { ...schema, default: USUAL[name] }]));
  const scoring = pipelines.filter(({ options, model }) => !("horizon" in options) && model !== "outliers");
  schemas.name = { description: "Such as plant or checkout-eu." };
  schemas.step.description = "Cell size, such as 10s, 1min or 1h.";
  schemas.pipeline = { ...schemas.pipeline, enum: scoring.map(({ name }) => name), default: "anomaly" };
  schemas.threshold.default = pipelines.find(({ name }) => name === "anomaly").options.threshold?.default;
  const fields = new Map(
    Object.entries(schemas).map(([name, schema]) => [name, optionField(name, schema, name === "step" ? "1min" : "")]),
  );
  const elementsOf = (names) => names.map((name) => fields.get(name).element);
  const given = (name) => fields.get(name).control.value.trim() || undefined;
  fields.get("name").control.required = true;
  fields.get("name").control.pattern = ".*[^.\\s].*"; // a URL cannot hold a name of dots alone

  const isCreated = await openDialog({
    title: "New stream",
    action: "Create",
    body: [
      h("div.fields.paired", elementsOf(COMMON)),
      disclosure("More options", elementsOf([...fields.keys()].filter((name) => !COMMON.includes(name)))),
    ],
    onSubmit() {
      for (const field of fields.values()) field.refuse(null);
      const { name, ...query } = Object.fromEntries(Array.from(fields.keys(), (each) => [each, given(each)]));
      return request("PUT", streamPath(name), { query });
    },
    onError(error) {
      const field = fields.get(["invalid_stream_name", "stream_exists"].includes(error.code) ? "name" : error.option);
      field?.refuse(error);
      field?.control.focus();
      return Boolean(field);
    },
  });
  return isCreated ? given("name") : undefined;
}
