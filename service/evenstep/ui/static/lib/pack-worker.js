// Parses a large reply off the page's thread.

import { packReply } from "./pack-reply.js";

addEventListener("message", ({ data: { body, timeFormat } }) => {
  const table = packReply(JSON.parse(new TextDecoder().decode(body)), timeFormat);
  const arrays = [table.offsets, table.times, ...Array.from(table.columns.values(), (column) => column.values)];
  postMessage(table, { transfer: arrays.map((array) => array.buffer) });
});
