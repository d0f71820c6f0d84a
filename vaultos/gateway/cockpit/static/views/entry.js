// A box for a line or a few, with its button. What is typed stays until it has been saved.

import { on, tell } from "../api.js";
import { fill, h, withCode } from "../dom.js";
import { draftOf } from "../draft.js";

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * A form that calls `save(text, id)`. The id is the same until a save succeeds, even after a
 * reload, so that the server can tell a retry. `name` is that of its draft.
 */
export function entry(signal, { name, label, placeholder, button, start = "", more, save }) {
  const draft = draftOf(name);
  const box = h("textarea", { rows: 1, dir: "auto", "aria-label": label, placeholder });
  const submit = h("button", button);
  const problem = h("p.hint.bad", { role: "alert" });
  const form = h("form.compose", { onsubmit }, box, h("div.actions", submit, more), problem);

  function fit() {
    box.style.height = "auto";
    box.style.height = box.value ? `${box.scrollHeight + 2}px` : "";
  }
  function show() {
    box.value = draft.get()?.text ?? start;
    requestAnimationFrame(fit);
  }
  const keep = (text, id = draft.get()?.id ?? newId()) => draft.set(text && { text, id });

  async function onsubmit(event) {
    event.preventDefault();
    const text = box.value;
    if (submit.ariaDisabled) return;
    if (!text.trim()) return box.focus();
    keep(text);
    submit.ariaDisabled = "true";
    fill(problem);
    try {
      await save(text, draft.get().id);
      // What was typed meanwhile stays, also in a box that has replaced this one.
      const now = draft.get()?.text ?? "";
      keep(now.startsWith(text) ? now.slice(text.length).trimStart() : now, newId());
      tell("saved", name);
    } catch (error) {
      fill(problem, withCode(error.message));
    }
    submit.ariaDisabled = null;
  }

  box.dataset.focus = name;
  box.addEventListener("input", () => {
    keep(box.value);
    fit();
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (matchMedia("(pointer: coarse)").matches) return; // a phone has no Shift+Enter
    onsubmit(event);
  });
  let width;
  new ResizeObserver(([{ contentRect }]) => {
    if (width !== contentRect.width) requestAnimationFrame(fit);
    width = contentRect.width;
  }).observe(form);
  on("saved", (saved) => saved === name && show(), signal);
  show();
  const hasDraft = () => Boolean(draft.get()) && !submit.ariaDisabled;
  return Object.assign(form, { box, hasDraft, discard: () => draft.set(null) });
}
