// A modal form.

import { button, fill, h, newId } from "../lib/dom.js";
import { notice } from "./states.js";

/**
 * Gives whether it was submitted. If `onSubmit` throws, the dialog stays open and shows the error, unless `onError`
 * returns true to say that it has.
 */
export function openDialog({ title, body, action, isDangerous, onSubmit, onError, selector = "" }) {
  const failure = h("div");
  const submit = h(`button.button.${isDangerous ? "danger" : "primary"}`, action);
  const cancel = button("", "Cancel", () => dialog.close(), { autofocus: isDangerous });
  const heading = h("h2", { id: newId() }, title);
  const form = h("form.stack", { onsubmit }, heading, body, failure, h("div.dialog-actions", cancel, submit));
  const dialog = h(`dialog${selector}`, { "aria-labelledby": heading.id }, form);

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = true;
    fill(failure);
    try {
      await onSubmit?.();
      dialog.close("submitted");
    } catch (error) {
      if (!onError?.(error)) fill(failure, notice("error", error.message));
    } finally {
      submit.ariaDisabled = null;
    }
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "submitted");
    });
  });
}
