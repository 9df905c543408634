// An open file: the choice of pipeline, its options, and the result, which follows every change.

import { button, fill, h, place } from "../lib/dom.js";
import { bytes } from "../lib/numbers.js";
import { choice, menu } from "../parts/fields.js";
import { emptyState, loadingState } from "../parts/states.js";
import { analyse } from "./analysis.js";
import { controlsFor } from "./controls.js";
import { download, downloadControl } from "./download.js";
import { failureCards } from "./failure.js";
import { progressBar } from "./progress.js";
import { resultsPanel } from "./results.js";
import { session } from "./session.js";

const TASKS = new Map([
  ["preprocess", "Clean"],
  ["forecast", "Forecast"],
  ["anomaly", "Find anomalies"],
]);

export function workspace(pipelines, onClose, signal) {
  const { source } = session;
  const progress = progressBar(cancel);
  const results = resultsPanel({ signal, tools: downloadControl(save), onColumn: run });
  const tasks = h("div.row.tasks");
  const sidebar = h("aside");
  const outcome = h("div.outcome", h("div.card.skeleton", loadingState(`Reading ${source.file.name}`)));
  let pipeline;
  let controls;
  let inspection;
  let running;
  let isCurrent = false;

  const request = () => ({ source, pipeline, options: session.requestTo(pipeline) });

  function choosePipeline(name) {
    pipeline = pipelines.find((each) => each.name === name) ?? pipelines[0];
    session.pipeline = pipeline.name;
    controls = controlsFor(pipeline, run);
    controls.update(inspection);
    const others = pipelines.filter((each) => !TASKS.has(each.name)).map((each) => each.name);
    const more = menu(
      "Other pipelines",
      [["", "Other pipelines"], ...others],
      TASKS.has(pipeline.name) ? "" : pipeline.name,
      choosePipeline,
    );
    more.options[0].disabled = true;
    more.classList.toggle("chosen", !TASKS.has(pipeline.name));
    fill(
      tasks,
      choice(".segments", "Task", [...TASKS], pipeline.name, choosePipeline),
      more,
      h("span.muted.wide-only", pipeline.description),
    );
    fill(sidebar, controls.element);
    run();
  }

  /** Runs one piece of work in place of any other, and shows its progress and its failure. */
  async function attempt(work) {
    running?.abort();
    const own = new AbortController();
    running = own;
    outcome.ariaBusy = true;
    try {
      await work(AbortSignal.any([own.signal, signal]));
      controls.refuse(null);
    } catch (error) {
      if (own.signal.aborted || signal.aborted) return;
      showFailure(error);
    }
    progress.hide();
    outcome.ariaBusy = false;
  }

  function run() {
    isCurrent = false;
    session.writeAddress();
    controls.update(inspection);
    const asked = request();
    const onInspection = (found) => {
      inspection = found;
      controls.update(inspection);
    };
    attempt(async (own) => {
      const analysis = await analyse(
        { ...asked, column: session.column },
        { signal: own, onProgress: progress.show, onInspection },
      );
      own.throwIfAborted();
      place(outcome, results.element);
      results.show(analysis, asked);
      isCurrent = true;
    });
  }

  function save(format) {
    const onProgress = (...stage) => progress.show("Preparing the download", ...stage);
    if (isCurrent) attempt((own) => download(request(), format, { signal: own, onProgress }));
  }

  function cancel() {
    running.abort();
    progress.hide();
    outcome.ariaBusy = false;
    if (isCurrent) return;
    const again = button(".primary", "Run again", run);
    fill(outcome, h("div.card", emptyState("Cancelled", "Change an option, or run it again as it is.", again)));
    again.focus();
  }

  function showFailure(error) {
    const field = controls.refuse(error);
    const actions = [controls.skipButton(error), button("", "Try again", run)];
    fill(outcome, failureCards(error, field, inspection, actions));
    field?.element.scrollIntoView({ block: "nearest" });
  }

  const name = h(
    "div.row.titled",
    h("h1.name", { title: source.file.name }, source.file.name),
    h("span.muted", bytes(source.file.size)),
  );
  const head = h("div.file-head", h("div.row.titled", name, button(".small", "Change file", onClose)), tasks);
  choosePipeline(session.pipeline);
  return h("div.workspace", head, sidebar, h("div.results", progress.element, outcome));
}
