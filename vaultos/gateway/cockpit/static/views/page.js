// What the views that are lists have in common.

import { on } from "../api.js";
import { failure, fill, h, icon, oneAtATime } from "../dom.js";
import { refill, untilReleased } from "../redraw.js";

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
    await untilReleased(element);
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
