// What the views that are lists have in common.

import { on } from "../api.js";
import { failure, fill, h, icon, oneAtATime } from "../dom.js";

export const page = (title, about, ...content) =>
  h("div.scroll", h("div.page", h("header", h("h1", title), h("p", about)), content));

/**
 * An element that shows `draw(await load(), reload)`, and follows changes.
 * `reload()` loads and draws anew; `redraw()` only draws. Both are also the element's methods,
 * as is `update()`, which loads, and draws only what differs.
 */
export function live(signal, load, draw) {
  const element = h("div");
  let data, drawn;

  const redraw = () => data !== undefined && refill(element, () => draw(data, reload));
  const update = oneAtATime(async () => {
    try {
      data = await load();
    } catch (error) {
      // What is shown outlasts a restart of the server.
      if (data !== undefined && !error.status) return;
      [data, drawn] = [];
      return signal.aborted || refill(element, failure(error, reload));
    }
    const text = JSON.stringify(data);
    if (signal.aborted || text === drawn) return;
    drawn = text;
    // A control that is replaced between press and release gets no click.
    while (element.querySelector(":active")) await new Promise((done) => setTimeout(done, 50));
    redraw();
  });
  function reload() {
    drawn = undefined;
    return update();
  }

  on("changed", update, signal);
  update();
  return Object.assign(element, { reload, redraw, update });
}

/**
 * Replaces an element's content. Open folds stay open, and the focus stays on its control.
 * Give a function if making the content moves a field out of the old one.
 */
export function refill(element, content) {
  const folds = () => [...element.querySelectorAll("details")];
  const wasOpen = new Map(folds().map((each) => [identity(each.firstChild), each.open]));
  const { activeElement } = document;
  const focused = element.contains(activeElement) && activeElement !== element;
  const wanted = focused && identity(activeElement);
  fill(element, typeof content === "function" ? content() : content);
  for (const each of folds()) each.open = wasOpen.get(identity(each.firstChild)) ?? each.open;
  if (!focused) return;
  const controls = [...element.querySelectorAll(activeElement.tagName)];
  const same = controls.filter((each) => identity(each) === wanted);
  (same.length === 1 ? same[0] : element.closest("main"))?.focus({ preventScroll: true });
}

/** What tells a control from the others: its `data-focus`, or its words and its row's `data-key`. */
const identity = (control) =>
  control.dataset.focus ??
  `${control.closest("[data-key]")?.dataset.key} ${control.ariaLabel ?? control.textContent}`;

export const inObsidian = (url) =>
  h("a.button.quiet", { href: url }, "Open in Obsidian", icon("out"));

/** A folded section, whose content is made when it is first opened. */
export function fold(summary, content, isOpen = false, toggled = () => {}) {
  const inside = h("div.inside");
  const element = h("details", { open: isOpen }, h("summary", icon("more"), summary), inside);
  element.addEventListener("toggle", async () => {
    toggled(element.open);
    if (!element.open || inside.firstChild) return;
    fill(inside, await Promise.resolve().then(content).catch(failure));
  });
  return element;
}
