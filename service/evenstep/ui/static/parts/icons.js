// Line icons on a grid of 24.

import { h } from "../lib/dom.js";

const PATHS = {
  alert: "M12 8v5m0 3.5v.01M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18Z",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 20h14",
  left: "m14.5 6-6 6 6 6",
  minus: "M6 12h12",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5Z",
  plus: "M6 12h12M12 6v12",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  right: "m9.5 6 6 6-6 6",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8Zm0-5v1m0 16v1m9-9h-1M4 12H3m15.4-6.4-.7.7M6.3 17.7l-.7.7m12.8 0-.7-.7M6.3 6.3l-.7-.7",
  upload: "M12 16V5M7.5 9.5 12 5l4.5 4.5M5 20h14",
};

export function icon(name) {
  return h("svg:svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("svg:path", { d: PATHS[name] }));
}
