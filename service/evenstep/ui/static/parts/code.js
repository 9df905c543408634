// Code to copy.

import { button, fill, h } from "../lib/dom.js";
import { icon } from "./icons.js";

export function codeBlock(text) {
  const code = h("code", text);
  const status = h("span", { "aria-live": "polite" }, "Copy");

  async function copy() {
    getSelection().selectAllChildren(code);
    // A page that is served by plain HTTP from another host has no `navigator.clipboard`.
    const isCopied = await (navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    ) ?? document.execCommand("copy"));
    if (isCopied) getSelection().removeAllRanges();
    fill(status, isCopied ? "Copied" : "Press Ctrl+C");
    setTimeout(() => fill(status, "Copy"), 2000);
  }

  return h("div.code", h("pre", code), button(".small", [icon("copy"), status], copy));
}

/** One word for a POSIX shell. */
export function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

export const KEY_FLAG = '-H "Authorization: Bearer $EVENSTEP_API_KEY"';
