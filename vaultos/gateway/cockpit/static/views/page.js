// What the views that are lists have in common.

import { failure, fill, h, icon } from "../dom.js";

/** `draw(reload)` fetches, and returns what to show. */
export function page(title, about, draw, ...tools) {
  const body = h("div");
  let round = 0;
  async function reload() {
    const own = ++round;
    const content = await draw(reload).catch((error) => failure(error, reload));
    if (own !== round) return;
    const focused = body.contains(document.activeElement) && document.activeElement;
    fill(body, content);
    if (!focused) return;
    const same = [...body.querySelectorAll("[data-focus]")].find(
      (each) => each.dataset.focus === focused.dataset.focus,
    );
    (same ?? body.closest("main"))?.focus({ preventScroll: true });
  }
  reload();
  const element = h(
    "div.scroll",
    h("div.page", h("header", h("h1", title), h("p", about)), tools, body),
  );
  return Object.assign(element, { reload });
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
