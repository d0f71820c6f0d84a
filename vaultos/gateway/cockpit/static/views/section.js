// A part of Today. Each loads by itself, so that a slow or broken one holds up no other.

import { h, withCode } from "../dom.js";
import { live } from "./page.js";

/** A section's heading. A number after the title is its total. */
export function heading(title, ...more) {
  const total = typeof more[0] === "number" && more.shift();
  return h("header", h("h2", title, total && [" ", h("span.total", String(total))]), more);
}

/** Like `live`, but it has its title while it loads, and names itself if it fails. */
export function section(signal, title, load, draw) {
  let hasLoaded = false;
  async function loadOrExplain() {
    try {
      const data = await load();
      hasLoaded = true;
      return data;
    } catch (error) {
      // `live` keeps what is shown after an error with no status.
      if (hasLoaded && (!error.status || error.status === 429)) throw new Error(error.message);
      return { failure: error.message };
    }
  }
  const failed = (message, reload) => [
    heading(title, h("button.quiet", { onclick: reload }, "Try again")),
    h("p.hint.bad", { role: "alert" }, "This could not be read. ", withCode(message)),
  ];
  const body = live(signal, loadOrExplain, (data, reload) =>
    data.failure ? failed(data.failure, reload) : draw(data, reload),
  );
  body.append(heading(title), h("p.notice", "Reading…"));
  const { reload, redraw, update } = body;
  return Object.assign(h("section", { "aria-label": title }, body), { reload, redraw, update });
}
