// What the profile remembers.

import { remember } from "../address.js";
import { get, post, tell } from "../api.js";
import { action, day, empty, h, icon, toast } from "../dom.js";
import { draftOf } from "../draft.js";
import { prose } from "../prose.js";
import { undo } from "./changes.js";
import { entry } from "./entry.js";
import { live, page } from "./page.js";

const GROUPS = {
  pinned: "Always in mind",
  recalled: "Recalled when it matters",
  superseded: "Superseded",
};
const MOST_SHOWN = 200; // in each group

const keyOf = ({ path, text }) => JSON.stringify([path, text]);

async function change(route, body, done) {
  const { id, message = done } = await post(route, body).finally(() => tell("changed"));
  toast(message, { offer: id ? action("button.quiet", "Undo", () => undo(id)) : null });
}

export function memory(signal, { q = "" }) {
  const opened = draftOf("corrections");
  const editors = new Map(); // by `keyOf`; kept through redraws, with what is typed in them
  const keepOpened = () => opened.set([...editors.values()].map(({ fact }) => fact));

  const find = h("input", {
    type: "search",
    value: q,
    placeholder: "Find a fact",
    "aria-label": "Find a fact",
    oninput() {
      remember({ q: find.value });
      list.redraw();
    },
  });
  const add = entry(signal, {
    name: "fact",
    label: "A new fact",
    placeholder: "A new fact",
    button: "Remember",
    save: (text) => change("memory/add", { text }),
  });

  function openEditor({ path, text }) {
    const key = keyOf({ path, text });
    function close() {
      editors.delete(key);
      keepOpened();
      list.redraw();
      const row = [...list.querySelectorAll("li")].find((each) => each.dataset.key === key);
      row?.querySelector("button")?.focus();
    }
    function cancel() {
      form.discard();
      close();
    }
    const form = entry(signal, {
      name: `correction ${key}`,
      label: "Correction",
      button: "Save",
      start: text,
      more: h("button.quiet", { type: "button", onclick: cancel }, "Cancel"),
      async save(correction) {
        await change("memory/correct", { path, text, correction }, "Corrected.");
        close();
      },
    });
    form.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && form.box.value === text) cancel();
    });
    editors.set(key, Object.assign(form, { fact: { path, text } }));
    keepOpened();
    return form;
  }

  function row(fact) {
    const { path, url, text, body, date, kind } = fact;
    const key = keyOf(fact);
    if (editors.has(key)) return h("li", { "data-key": key }, editors.get(key));
    function correct() {
      const { box } = openEditor(fact);
      list.redraw();
      box.focus();
      box.setSelectionRange(box.value.length, box.value.length);
    }
    const open = h(
      "a.button.icon",
      { href: url, "aria-label": "Open in Obsidian", title: "Open in Obsidian" },
      icon("out"),
    );
    return h(
      "li",
      { class: kind === "superseded" && "past", "data-key": key },
      prose(body),
      h(
        "div.beside",
        kind !== "pinned" && date && h("time", day(new Date(`${date}T12:00`))),
        kind !== "superseded" && h("button.quiet", { onclick: correct }, "Correct"),
        action("button.quiet", "Forget", () =>
          change("memory/forget", { path, text }, "Forgotten."),
        ),
        open,
      ),
    );
  }

  function group([kind, label], known, found) {
    const isOwn = (fact) => fact.kind === kind;
    const [own, total] = [found.filter(isOwn), known.filter(isOwn).length];
    if (!own.length) return null;
    if (kind !== "pinned") own.reverse();
    const shown = own.filter((fact, at) => at < MOST_SHOWN || editors.has(keyOf(fact)));
    const rest = own.length - shown.length;
    return h(
      "section",
      h(
        "h2.label",
        `${label} `,
        h("span.total", `${own.length < total ? `${own.length} of ` : ""}${total}`),
      ),
      h("ul.rows.facts", shown.map(row)),
      rest && h("p.notice", `And ${rest} more. Type above to find one.`),
    );
  }

  function draw(known) {
    const words = find.value.toLowerCase().split(/\s+/);
    const matches = ({ text }) => words.every((word) => text.toLowerCase().includes(word));
    const found = known.filter((fact) => matches(fact) || editors.has(keyOf(fact)));
    const present = new Set(known.map(keyOf));
    const orphans = [...editors].filter(([key]) => !present.has(key));
    const none = known.length
      ? empty("No fact says that", "Try other words, or add it above.")
      : empty("Nothing yet", "Say “remember that…” in the chat, or write a fact above.");
    return [
      orphans.map(([, form]) =>
        h(
          "section.orphan",
          h("p.notice", `“${form.fact.text}” has changed since. This is what you typed:`),
          form,
        ),
      ),
      found.length ? Object.entries(GROUPS).map((each) => group(each, known, found)) : none,
    ];
  }

  opened.get()?.forEach(openEditor);
  const list = live(signal, () => get("memory"), draw);
  const onsubmit = (event) => event.preventDefault(); // it finds as you type
  return page(
    "Memory",
    "What this profile knows about you. Every fact is a line in your vault.",
    h("div.memory-tools", h("form.entry", { role: "search", onsubmit }, find), add),
    list,
  );
}
