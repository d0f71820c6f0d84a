// Search as you type, beside a preview of the chosen note.
//
// The place is the query `q`, and the `note` and `heading` of the preview. A narrow screen shows
// that note instead of the results, unless it is only `chosen` among them.

import { go, remember } from "../address.js";
import { get, on } from "../api.js";
import { empty, failure, fill, h, icon, latest, plural, withCode } from "../dom.js";
import { refill, untilReleased } from "../redraw.js";
import { preview as makePreview } from "./preview.js";

const MARKUP = /!?\[\[|\]\]|\*\*|==|#?\^[\w-]+|- \[.\] /g;
const RULES = /\s*\|(?:[\s|]|:?-{3,}:?)*/g; // of a table
const TYPING_MS = 120;

export function search(signal, first) {
  let place = {};
  let [hits, pages, drawn] = [[], 1, ""];
  let answered = null; // the query that `hits` answer
  let afterwards = null; // a key that was pressed before they did
  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: "Search your notes",
    "aria-label": "Search your notes",
    "aria-controls": "hits",
    "aria-expanded": "true",
    "data-first": true,
    spellcheck: "false",
    autocomplete: "off",
  });
  const list = h("div", { id: "hits", role: "listbox", "aria-label": "Results" });
  const [caption, remarks] = [h("h2.label"), h("div")];
  const finder = h(
    "div.finder",
    h("label", icon("search"), input),
    h("div.scroll", caption, list, remarks),
  );
  const preview = makePreview({
    follow: open,
    back() {
      go("search", { ...place, chosen: "1" });
      if (matchMedia("(pointer: fine)").matches) input.focus();
    },
  });
  const element = h("div.search", finder, preview.element);

  const chosenAt = () => hits.findIndex((hit) => hit.path === place.note);
  const keepPlace = () =>
    remember(place, preview.isSettled() ? { top: preview.element.scrollTop } : null);

  function open(note, heading) {
    keepPlace();
    go("search", { q: input.value, note, heading });
    preview.element.focus({ preventScroll: true });
  }

  function choose({ path, heading }) {
    place = { q: input.value, note: path, heading, chosen: "1" };
    remember(place);
    preview.show(path, heading);
    markChosen()?.scrollIntoView({ block: "nearest" });
  }

  function markChosen() {
    const at = chosenAt();
    [...list.children].forEach((each, number) => (each.ariaSelected = String(number === at)));
    input.setAttribute("aria-activedescendant", at < 0 ? "" : `hit-${at}`);
    return list.children[at];
  }

  function moveTo({ q = "", ...rest }) {
    place = { q, ...rest };
    afterwards = null;
    element.classList.toggle("reading", !!place.note && !place.chosen);
    if (place.note) preview.show(place.note, place.heading, history.state?.top);
    input.value = q;
    if (q !== answered) ask();
    else if (!place.note && hits.length) choose(hits[0]);
    markChosen();
  }

  function ask() {
    pages = 1;
    finder.ariaBusy = "true";
    find();
  }

  const find = latest(async (aborted) => {
    const query = input.value;
    const found = await get("search", { query, pages }, aborted).catch((error) => ({ error }));
    await untilReleased(finder);
    if (aborted.aborted || signal.aborted) return;
    if (query === answered && found.error && !found.error.status) return; // the server is away
    finder.ariaBusy = "false";
    answered = query;
    if (drawn !== (drawn = JSON.stringify([query, found]))) draw(found);
    if (place.note) markChosen();
    else if (hits.length) choose(hits[0]);
    else preview.clear();
    if (hits.length) afterwards?.();
    afterwards = null;
  }, TYPING_MS);

  function draw({ error, total, has_more, warnings = [], ...found }) {
    hits = found.hits ?? [];
    const isAsked = !!input.value.trim();
    if (total) caption.textContent = `${plural(total, "note")} with these words`;
    else caption.textContent = hits.length && !isAsked ? "Changed lately" : "";
    const none = isAsked
      ? empty("Nothing matches", "Try other words. Only what this profile may read is searched.")
      : empty("No notes yet", "Those that this profile may read appear here.");
    fill(list, hits.map(row));
    refill(remarks, [
      error ? failure(error) : !hits.length && none,
      has_more && h("button.quiet", { onclick: showMore }, "Show more"),
      warnings.map((text) => h("p.notice", withCode(text))),
    ]);
  }

  function showMore() {
    const count = hits.length;
    pages += 1;
    afterwards = () => hits[count] && choose(hits[count]);
    input.focus();
    find();
  }

  function row({ path, title, heading, snippet }, at) {
    const where = [path.split("/").slice(0, -1).join(" / "), heading !== title && heading]
      .filter(Boolean)
      .join(" · ");
    const words = snippet?.map((part, number) =>
      number % 2 ? h("mark", part) : part.replace(MARKUP, "").replace(RULES, " · "),
    );
    const values = { id: `hit-${at}`, role: "option", onclick: () => open(path, heading) };
    return h("div.hit", values, h("b", title), where && h("small", where), words && h("p", words));
  }

  function press({ key, ctrlKey, metaKey }) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key] ?? 0;
    const hit = hits[Math.max(0, Math.min(chosenAt() + step, hits.length - 1))];
    if (step) return choose(hit);
    if (!ctrlKey && !metaKey) return open(hit.path, hit.heading);
    const link = element.appendChild(h("a", { href: hit.url, hidden: true }));
    link.click();
    link.remove();
  }

  input.addEventListener("input", () => {
    [place, afterwards] = [{ q: input.value }, null];
    remember(place);
    ask();
  });
  input.addEventListener("keydown", (event) => {
    const isEnter = event.key === "Enter" && !matchMedia("(pointer: coarse)").matches;
    if (event.isComposing || !(isEnter || ["ArrowDown", "ArrowUp"].includes(event.key))) return;
    event.preventDefault();
    // What is listed may still be the last query's.
    if (finder.ariaBusy === "true") afterwards = () => press(event);
    else if (hits.length) press(event);
  });
  preview.element.addEventListener(
    "scroll",
    latest(() => signal.aborted || keepPlace()),
  );
  function follow() {
    if (finder.ariaBusy !== "true") find();
    preview.refresh();
  }
  on("changed", follow, signal);
  moveTo(first);
  return Object.assign(element, { moveTo });
}
