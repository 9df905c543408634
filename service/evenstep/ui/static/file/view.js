// "Try a file": the first screen, or the file that is open. A file may be dropped or pasted on either.

import { preloadPlotly } from "../chart/plotly.js";
import { getJson } from "../lib/api.js";
import { button, fill, h } from "../lib/dom.js";
import { errorState, loadingState } from "../parts/states.js";
import { session } from "./session.js";
import { pastedSource, sourceOf } from "./source.js";
import { startScreen } from "./start.js";
import { workspace } from "./workspace.js";

export function fileView(query, signal) {
  const element = h("div.file-view", { tabindex: -1 });
  let showing;

  async function show() {
    showing?.abort();
    showing = new AbortController();
    const own = AbortSignal.any([showing.signal, signal]);
    if (!session.source) {
      fill(
        element,
        startScreen(open, (example) => change(() => session.openExample(example))),
      );
      return;
    }
    preloadPlotly();
    fill(element, loadingState());
    try {
      const { pipelines } = await getJson("v1/pipelines", { signal: own });
      fill(
        element,
        workspace(pipelines, () => change(() => session.close()), own),
      );
    } catch (error) {
      if (!own.aborted) fill(element, errorState("The pipelines did not load", error, button("", "Try again", show)));
    }
  }

  function change(action) {
    action();
    session.writeAddress();
    show();
    element.focus({ preventScroll: true });
  }

  function open(source) {
    change(() => session.open(source));
  }

  function onDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    element.classList.toggle("dragged-over", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files[0]) open(sourceOf(event.dataTransfer.files[0]));
  }

  /** A spreadsheet offers a picture of the cells beside their text. Text replaces no file that is open. */
  function onPaste({ target, clipboardData }) {
    if (target.closest?.("input, textarea, dialog")) return;
    const text = clipboardData.getData("text/plain");
    const file = [...clipboardData.files].find(({ type }) => !type.startsWith("image/"));
    if (file) open(sourceOf(file));
    else if (text.trim() && !session.source) open(pastedSource(text));
  }

  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag, { signal });
  document.addEventListener("paste", onPaste, { signal });
  session.readAddress(query);
  show();
  return element;
}
