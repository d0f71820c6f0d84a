// A note beside the search results, with its related notes and backlinks.

import { get } from "../api.js";
import { failure, fill, h, icon, iconButton, pause } from "../dom.js";
import { nodes, prose } from "../prose.js";
import { refill, untilReleased } from "../redraw.js";
import { inObsidian } from "./page.js";

const TARGET_MARGIN = 72; // pixels above a heading, which clear the header
const RELATED_MS = 250; // they are dear, so none is sought for a note that the arrow keys pass

/** `follow(path, heading)` is called for a link to another note, and `back()` for the results. */
export function preview({ follow, back }) {
  const element = h("div.scroll.preview", { tabindex: 0, role: "region", "aria-label": "Preview" });
  const near = h("footer");
  let place, reading, drawn, drawnNear;
  let arrive; // scrolls to the place that was last asked for, once it is drawn

  const backButton = () => iconButton("back", "Back to the results", back);

  function draw({ path, url, title, properties, body }) {
    const folder = h("span", path.split("/").slice(0, -1).join(" / "));
    const rows = properties.map(([name, value]) => [h("dt", name), h("dd", nodes(value, follow))]);
    const text = body.length
      ? prose(body, follow)
      : h("p.notice", "There is no text to show here.");
    return [
      h("header", backButton(), folder, inObsidian(url)),
      h("article", h("h1", title), rows.length && h("dl", rows), text, near),
    ];
  }

  function neighbours(label, notes = []) {
    const chips = notes.map(({ path, title }) =>
      h(
        "button.chip",
        { title: path, onclick: () => follow(path) },
        icon("note"),
        h("span", title),
      ),
    );
    return (
      notes.length &&
      h("section", { "aria-label": label }, h("h2.label", label), h("div.sources", chips))
    );
  }

  async function load() {
    reading?.abort();
    const { signal } = (reading = new AbortController());
    try {
      const note = await get("note", place, signal);
      await untilReleased(element);
      signal.throwIfAborted();
      if (drawn !== (drawn = JSON.stringify(note))) refill(element, () => draw(note));
      arrive?.();
      arrive = null;
      await pause(RELATED_MS);
      const found = await get("related", { path: place.path }, signal).catch(() => null);
      await untilReleased(near);
      if (found && !signal.aborted && drawnNear !== (drawnNear = JSON.stringify(found)))
        refill(near, [
          neighbours("Related", found.related),
          neighbours("Linked from", found.backlinks),
        ]);
    } catch (error) {
      if (signal.aborted || (drawn && !error.status && !arrive)) return;
      [drawn, arrive] = [];
      fill(element, h("header", backButton()), failure(error));
    }
  }

  function topOfTarget() {
    const target = element.querySelector(".target")?.getBoundingClientRect();
    const origin = element.getBoundingClientRect().top - element.scrollTop;
    return target ? target.top - origin - TARGET_MARGIN : 0;
  }

  return {
    element,
    /** Shows a note at a heading or block, or at the scroll position `top`. */
    show(path, heading = "", top = undefined) {
      if (path !== place?.path) {
        fill(near);
        drawnNear = "";
      }
      const hadFocus = element.contains(document.activeElement);
      place = { path, heading };
      arrive = () => {
        element.scrollTop = top ?? topOfTarget();
        if (hadFocus) element.focus({ preventScroll: true });
      };
      load();
    },
    isSettled: () => !!place && !arrive,
    refresh: () => place && !arrive && load(),
    clear() {
      reading?.abort();
      [place, drawn, arrive] = [];
      fill(element);
    },
  };
}
