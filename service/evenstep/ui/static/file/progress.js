// How far a request has got, with a way to cancel it.

import { button, fill, h } from "../lib/dom.js";
import { bytes } from "../lib/numbers.js";

export function progressBar(onCancel) {
  const title = h("b", { role: "status" });
  const detail = h("span.muted");
  const bar = h("progress", { "aria-label": "Progress" });
  const element = h(
    "div.progress",
    { hidden: true },
    h("div.row", title, detail, button(".small", "Cancel", onCancel)),
    bar,
  );
  return {
    element,
    /** The stages are those of `request`. */
    show(text, stage, done, total) {
      element.hidden = false;
      if (title.textContent !== text) fill(title, text);
      fill(
        detail,
        {
          send: `sent ${bytes(done)} of ${bytes(total)}`,
          wait: "the service is working",
          receive: `received ${bytes(done)}`,
        }[stage],
      );
      if (stage === "send" && total) bar.value = done / total;
      else bar.removeAttribute("value");
    },
    hide() {
      element.hidden = true;
    },
  };
}
