// Set-up: the model, and Telegram.

import { get } from "../api.js";
import { fill, h, withCode } from "../dom.js";
import { live, page } from "./page.js";
import { modelSection, modelStatus } from "./setup-model.js";
import { telegramSection } from "./setup-telegram.js";

export function setup(signal) {
  // Each has `element` and `show(about)`. Their forms are made once, so no change loses typing.
  let sections;
  const body = h("div.setup");
  const following = live(
    signal,
    () => get("setup"),
    (about) => {
      if (about.elsewhere)
        return h("div.setup", modelStatus(about), h("p.hint", withCode(about.elsewhere)));
      if (!sections) {
        sections = [modelSection(signal, about), telegramSection(signal, about, reload)];
        fill(
          body,
          sections.map((each) => each.element),
        );
      }
      for (const each of sections) each.show(about);
    },
  );
  const reload = () => following.reload();
  return page(
    "Set-up",
    "Which model answers, and how to reach it from your phone.",
    following,
    body,
  );
}
