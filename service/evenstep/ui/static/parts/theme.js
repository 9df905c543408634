// Light or dark: the system's choice, until the user makes the other.

import { button, fill } from "../lib/dom.js";
import { recall, remember } from "../lib/storage.js";
import { icon } from "./icons.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** It fires "themechange" on the window. */
export function themeButton() {
  const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
  const otherTheme = () => ((recall("theme") ?? systemTheme()) === "dark" ? "light" : "dark");
  const toggle = button(".quiet.square", "", () => {
    remember("theme", otherTheme() === systemTheme() ? null : otherTheme());
    apply();
  });

  function apply() {
    document.documentElement.style.colorScheme = recall("theme") ?? "";
    fill(toggle, icon(otherTheme() === "dark" ? "moon" : "sun"));
    toggle.ariaLabel = `Use the ${otherTheme()} theme`;
    toggle.title = toggle.ariaLabel;
    dispatchEvent(new Event("themechange"));
  }

  systemIsDark.addEventListener("change", apply);
  apply();
  return toggle;
}
