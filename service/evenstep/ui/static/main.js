// Shows the view that the address names.

import { fileView } from "./file/view.js";
import { readAddress } from "./lib/address.js";
import { fill, h } from "./lib/dom.js";
import { forgetButton } from "./parts/keys.js";
import { emptyState } from "./parts/states.js";
import { themeButton } from "./parts/theme.js";
import { serviceView } from "./service/view.js";
import { streamsView } from "./streams/list.js";
import { seriesView } from "./streams/series.js";
import { streamView } from "./streams/stream.js";

const main = document.getElementById("view");
let leaving = new AbortController();

/** The view's title and element. `signal` aborts when the user leaves it. */
function viewOf([section = "file", name, ...rest], query, signal) {
  if (section === "file" && !name) return ["Try a file", fileView(query, signal)];
  if (section === "service" && !name) return ["Service", serviceView(signal)];
  if (section === "streams" && !name) return ["Streams", streamsView(signal)];
  if (section === "streams" && !rest.length) {
    return "id" in query ? [query.id, seriesView(name, query, signal)] : [name, streamView(name, signal)];
  }
  const home = h("a.button", { href: "#/" }, "Go to the start");
  return ["Not found", emptyState("Nothing is at this address", "The link may have been cut short.", home)];
}

function show() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog:not(.key-dialog)")) dialog.close();
  const { path, query } = readAddress();
  const [title, view] = viewOf(path, query, leaving.signal);
  document.title = `${title} · Evenstep`;
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${path[0] ?? "file"}` ? "page" : null;
  }
  fill(main, view);
}

document.getElementById("tools").append(forgetButton, themeButton());
addEventListener("hashchange", () => {
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
show();
