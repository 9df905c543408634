// A stream's series, searched and paged by the service.

import { getJson } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/numbers.js";
import { timeText } from "../lib/time.js";
import { pager, plainTable } from "../parts/data-table.js";
import { seriesLink, streamPath } from "./events.js";

const PAGE = 15;

/** `refresh` is called when another page is wanted, and should lead to `load`. */
export function seriesTable(stream, refresh) {
  const search = h("input", {
    type: "search",
    placeholder: "Search series",
    "aria-label": "Search series",
    oninput: restart,
  });
  const body = h("div");
  let starts = [undefined];

  function restart() {
    starts = [undefined];
    refresh();
  }

  function load(signal) {
    return getJson(`${streamPath(stream)}/series`, {
      query: { search: search.value.trim(), after: starts.at(-1), limit: PAGE },
      signal,
    });
  }

  function show({ series, total, next }, zone) {
    const time = (name) => (each) => timeText(Math.floor(Date.parse(each[name]) / 1000) * 1000, zone);
    const columns = [
      { title: "Series", cell: ({ id }) => seriesLink(stream, id) },
      {
        title: "State",
        cell: ({ open_events: open }) =>
          open ? h("span.badge.alarm", count(open, "open event")) : h("span.muted", "normal"),
      },
      { title: `Kept from (${zone})`, cell: time("first"), style: ".wide-only" },
      { title: `Newest reading (${zone})`, cell: time("last") },
    ];
    const page = starts.length;
    const onTurn = (by) => {
      starts = by > 0 ? [...starts.slice(0, page), next] : starts.slice(0, page - 1);
      refresh();
    };
    if (!series.length && page > 1) restart();
    else if (!series.length) fill(body, h("p.muted.padded", "No series matches."));
    else
      fill(
        body,
        plainTable("Series", columns, series),
        pager("Series", PAGE * (page - 1), series.length, total, onTurn),
      );
  }

  return { element: h("section.card", h("div.card-head", h("h2", "Series"), search), body), load, show };
}
