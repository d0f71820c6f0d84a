// What the forms of the set-up view have in common.

import { fill, h, icon, withCode } from "../dom.js";

let fields = 0;

/** A labelled control, with a line of advice that `advise(...text)` sets. */
export function field(label, control, ...advice) {
  control.id = `setup-${++fields}`;
  const line = h("p.notice", { id: `${control.id}-advice` }, advice);
  control.setAttribute("aria-describedby", line.id);
  const element = h("div.setting", h("label", { for: control.id }, label), control, line);
  return Object.assign(element, { advise: (...text) => fill(line, text) });
}

export const textInput = (attributes) =>
  h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

export const option = (value, label = value) => h("option", { value }, label);

export const outside = (href, text) => h("a", { href, target: "_blank", rel: "noreferrer" }, text);

export const complaint = (message) => h("p.hint.bad", { role: "alert" }, withCode(message));

/** A fold around a form, which stays in the page while it is closed. */
export const folded = (summary, form, open) =>
  h("details", { open }, h("summary", icon("more"), summary), form);

/**
 * A form that runs `work(button)` one press at a time.
 * `outcome` shows `waiting` until `work` fills it, or throws.
 */
export function form(outcome, waiting, work, ...content) {
  const element = h("form", content);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    const setBusy = (value) => {
      element.ariaBusy = value;
      for (const button of element.querySelectorAll("button")) button.ariaDisabled = value;
    };
    setBusy("true");
    fill(outcome, h("p.notice", waiting));
    await work(event.submitter).catch((error) => fill(outcome, complaint(error.message)));
    setBusy(null);
    outcome.scrollIntoView({ block: "nearest" });
  });
  return element;
}
