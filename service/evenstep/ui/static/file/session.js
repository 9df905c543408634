// What the user has chosen. It outlasts a visit to another view, and all of it but their own file is in the address.

import { replaceAddress } from "../lib/address.js";
import { EXAMPLES, exampleSource } from "./examples.js";
import { freeOptions, omit, pick, SHARED } from "./options.js";

const NOT_OPTIONS = ["example", "pipeline", "id", "column"];

class Session {
  source = null;
  pipeline = "preprocess";
  id;
  column;
  #shared = {};
  #byPipeline = new Map();

  get options() {
    return { ...this.#shared, ...this.#byPipeline.get(this.pipeline) };
  }

  set options(options) {
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
    this.#shared = pick(given, SHARED);
    this.#byPipeline.set(this.pipeline, omit(given, SHARED));
  }

  /** The options of the request that is downloaded and copied. */
  requestTo(pipeline) {
    return freeOptions(pipeline, { ...this.options, explain: this.options.explain ?? "true" });
  }

  /** A first file keeps the options that the address gave. */
  open(source) {
    if (this.source) this.#clear();
    this.source = source;
  }

  openExample(example) {
    this.#clear();
    this.source = exampleSource(example);
    this.pipeline = example.pipeline;
    this.options = example.options;
  }

  close() {
    this.#clear();
    this.source = null;
  }

  readAddress(query) {
    if (!Object.keys(query).length) return;
    const example = EXAMPLES.find(({ name }) => name === query.example);
    if (example && this.source?.example !== example.name) this.openExample(example);
    if (!example && this.source?.example) this.close();
    if (!query.pipeline) return;
    this.pipeline = query.pipeline;
    this.options = omit(query, NOT_OPTIONS);
    this.id = query.id;
    this.column = query.column;
  }

  writeAddress() {
    const { source, pipeline, options, id, column } = this;
    replaceAddress("file", source ? { example: source.example, pipeline, ...options, id, column } : {});
  }

  #clear() {
    this.#shared = {};
    this.#byPipeline.clear();
    this.id = undefined;
    this.column = undefined;
  }
}

export const session = new Session();
