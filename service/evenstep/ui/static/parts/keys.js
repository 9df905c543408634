// The API key, and the admin key that creating and deleting may need. Each is asked for once.

import { button, h } from "../lib/dom.js";
import { recall, remember } from "../lib/storage.js";
import { openDialog } from "./dialog.js";
import { notice } from "./states.js";

const asking = new Map();

export const forgetButton = button(".quiet", "Forget key", forget, { hidden: !keyFor(true) });

export function keyFor(isAdmin) {
  return (isAdmin && recall("admin key")) || recall("key");
}

/** Gives whether the user gave one. Requests that are refused together share a dialog. */
export function askForKey(isAdmin, wasRefused) {
  if (!asking.has(isAdmin)) {
    asking.set(
      isAdmin,
      ask(isAdmin, wasRefused).finally(() => asking.delete(isAdmin)),
    );
  }
  return asking.get(isAdmin);
}

function ask(isAdmin, wasRefused) {
  const input = h("input", { type: "password", required: true, autocomplete: "off", autofocus: true });
  const lasts = h("input", { type: "checkbox", checked: !isAdmin });
  return openDialog({
    selector: ".key-dialog",
    title: isAdmin ? "This needs an admin key" : "This service needs a key",
    action: "Continue",
    body: [
      h("p.muted", "Enter one of its ", h("code", isAdmin ? "EVENSTEP_ADMIN_KEYS" : "EVENSTEP_API_KEYS"), "."),
      h("label.field", h("span.label", isAdmin ? "Admin key" : "API key"), input),
      wasRefused && notice("error", "That key was not accepted."),
      h("label.check", lasts, "Remember it in this browser"),
    ],
    onSubmit() {
      remember(isAdmin ? "admin key" : "key", input.value.trim(), lasts.checked);
      forgetButton.hidden = false;
    },
  });
}

function forget() {
  remember("key", null);
  remember("admin key", null);
  location.reload();
}
