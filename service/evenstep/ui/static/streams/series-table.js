// A stream's series, searched and paged by the service.

import { getJson } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/numbers.js";
import { timeText } from "../lib/time.js";
import { pager, plainTable, showTable } from "../parts/data-table.js";
import { seriesLink, streamPath } from "./events.js";

const PAGE = 15;
const TYPING_MS = 200;
// A listing reads every id, so a large stream's is kept for longer: a minute for each million series.
const KEPT_MS_PER_SERIES = 0.06;

/** `refresh` is called when another page is wanted, and should lead to `load`. */
export function seriesTable(stream, refresh) {
  const search = h("input", { type: "search", placeholder: "Search series", "aria-label": "Search series" });
  const body = h("div");
  let starts = [undefined];
  let last;
  let typing;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(restart, TYPING_MS);
  });

  function restart() {
    starts = [undefined];
    refresh();
  }

  async function load(seriesCount, signal) {
    const query = { search: search.value.trim(), after: starts.at(-1), limit: PAGE };
    const key = JSON.stringify(query);
    if (last?.key !== key || performance.now() - last.time > KEPT_MS_PER_SERIES * seriesCount) {
      last = { key, page: await getJson(`${streamPath(stream)}/series`, { query, signal }), time: performance.now() };
    }
    return last.page;
  }

  function show({ series, total, next }, zone) {
    const time = (name) => (each) => timeText(Math.floor(Date.parse(each[name]) / 1000) * 1000, zone);
    const columns = [
      { title: "Series", cell: ({ id }) => seriesLink(stream, id) },
      {
        title: "State",
        cell: ({ open_events: open }) =>
          open ? h("span.badge.alarm", count(open, "open event")) : h("span.muted", "no open events"),
      },
      { title: `Kept from (${zone})`, cell: time("first"), style: ".wide-only" },
      { title: `Newest reading (${zone})`, cell: time("last") },
    ];
    const page = starts.length;
    const onTurn = (by) => {
      starts = by > 0 ? [...starts.slice(0, page), next] : starts.slice(0, page - 1);
      refresh();
    };
    const turns = pager("Series", PAGE * (page - 1), series.length, total, onTurn);
    if (!series.length && page > 1) restart();
    else if (!series.length) fill(body, h("p.muted.padded", "No series matches."));
    else showTable(body, plainTable("Series", columns, series), turns);
  }

  return { element: h("section.card", h("div.card-head", h("h2", "Series"), search), body), load, show };
}
