// What the profile remembers.

import { get, post } from "../api.js";
import { action, complain, day, empty, h, icon, toast } from "../dom.js";
import { prose } from "../prose.js";
import { undo } from "./changes.js";
import { live, page } from "./page.js";

const GROUPS = {
  pinned: "Always in mind",
  recalled: "Recalled when it matters",
  superseded: "Superseded",
};
const MOST_SHOWN = 200; // in each group

export function memory(signal) {
  const refetch = () => view.reload();
  const input = h("input", {
    placeholder: "Find a fact, or write a new one",
    "aria-label": "Find a fact, or write a new one",
    required: true,
    oninput: () => view.redraw(),
  });

  async function onsubmit(event) {
    event.preventDefault();
    try {
      toast((await post("memory/add", { text: input.value })).message);
      input.value = "";
      await refetch();
    } catch (error) {
      complain(error);
    }
  }

  function row({ path, url, text, body, date, kind }) {
    const forget = action("button.quiet", "Forget", async () => {
      const { id } = await post("memory/forget", { path, text }).finally(refetch);
      toast("Forgotten.", {
        offer: action("button.quiet", "Undo", () => undo(id).finally(refetch)),
      });
    });
    const open = h(
      "a.button.icon",
      { href: url, "aria-label": "Open in Obsidian", title: "Open in Obsidian" },
      icon("out"),
    );
    const learnt = kind !== "pinned" && date && h("time", day(new Date(`${date}T12:00`)));
    return h(
      "li",
      { class: kind === "superseded" && "past" },
      prose(body),
      h("div.beside", learnt, forget, open),
    );
  }

  const form = h("form.entry", { onsubmit }, input, h("button", "Remember"));
  const view = live(
    signal,
    () => get("memory"),
    (known) => {
      const words = input.value.toLowerCase().split(/\s+/);
      const found = known.filter(({ text }) =>
        words.every((word) => text.toLowerCase().includes(word)),
      );
      if (!known.length)
        return empty("Nothing yet", "Say “remember that…” in the chat, or write a fact above.");
      if (!found.length) return empty("No fact says that", "Press Enter to remember it.");
      return Object.entries(GROUPS).map(([kind, label]) => {
        const own = found.filter((fact) => fact.kind === kind);
        if (kind !== "pinned") own.reverse();
        const rest =
          own.length > MOST_SHOWN &&
          h("p.notice", `And ${own.length - MOST_SHOWN} more. Type above to find one.`);
        return (
          own.length &&
          h(
            "section",
            h("h2.label", label),
            h("ul.rows.facts", own.slice(0, MOST_SHOWN).map(row)),
            rest,
          )
        );
      });
    },
  );
  const about = "What this profile knows about you. Every fact is a line in your vault.";
  return page("Memory", about, form, view);
}
