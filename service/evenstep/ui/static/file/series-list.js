// A searchable list from which one series is chosen.

import { button, fill, h } from "../lib/dom.js";
import { count, number } from "../lib/numbers.js";
import { choice } from "../parts/fields.js";

const PAGE = 200;

export function seriesList(onChoose) {
  const search = h("input", {
    type: "search",
    placeholder: "Search series",
    "aria-label": "Search series",
    oninput: restart,
  });
  const caption = h("p.hint", { role: "status" });
  const list = h("div.series-items");
  let ranking;
  let chosen;
  let limit = PAGE;

  function restart() {
    limit = PAGE;
    list.scrollTop = 0;
    render();
  }

  function render() {
    const text = search.value.trim().toLowerCase();
    const found = ranking.series.filter(({ id }) => id.toLowerCase().includes(text));
    const shown = found.slice(0, limit);
    const items = shown.map(({ id, remark, isAlarming }) => [
      id,
      [h("span.name", { title: id }, id), remark && h(isAlarming ? "span.badge.alarm" : "small.muted", remark)],
    ]);
    const choose = (id) => {
      chosen = id;
      onChoose(id);
    };
    const showMore = () => {
      limit += PAGE;
      render();
    };
    const more =
      found.length > limit &&
      button(".quiet.small", `Show more of ${number(found.length)}`, showMore, { "data-key": "more" });
    const { scrollTop } = list;
    fill(caption, text ? count(found.length, "match", "matches") : ranking.order);
    fill(list, choice(".list", "Series", items, chosen, choose), more);
    list.scrollTop = scrollTop;
  }

  return {
    element: h("div.series-list", search, caption, list),
    show(newRanking, id) {
      ranking = newRanking;
      chosen = id;
      render();
    },
  };
}
