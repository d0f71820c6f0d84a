// Search as you type, beside a preview of the chosen note and its neighbours.

import { get, state } from "../api.js";
import { empty, failure, fill, h, icon, iconButton, latest, plural, withCode } from "../dom.js";
import { nodes, prose } from "../prose.js";
import { inObsidian } from "./page.js";

const MARKUP = /!?\[\[|\]\]|\*\*|==|#?\^[\w-]+|- \[.\] /g;
const RULES = /\s*\|(?:[\s|]|:?-{3,}:?)*/g; // of a table

const queries = new Map(); // by profile, for coming back

export function search(signal, { note: first }) {
  let [hits, chosen, reading, pages] = [[], -1, null, 1];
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
  const preview = h("div.scroll.preview", { tabindex: 0, role: "region", "aria-label": "Preview" });
  const finder = h(
    "div.finder",
    h("label", icon("search"), input),
    h("div.scroll", caption, list, remarks),
  );
  const element = h("div.search", finder, preview);

  function turnToPreview() {
    element.classList.add("reading"); // a narrow screen shows one side at a time
  }

  const find = latest(async (aborted) => {
    queries.set(state.profile, input.value);
    finder.ariaBusy = "true";
    let notes;
    let total = 0;
    try {
      const found = await get("search", { query: input.value, pages }, aborted);
      const more = found.has_more && h("button.quiet", { onclick: showMore }, "Show more");
      total = found.total;
      const none = input.value.trim()
        ? empty(
            "Nothing matches",
            "Try other words. Only notes that this profile may read are searched.",
          )
        : empty("No notes yet", "Those that this profile may read appear here.");
      [hits, notes] = [
        found.hits,
        [
          !found.hits.length && none,
          more,
          found.warnings.map((text) => h("p.notice", withCode(text))),
        ],
      ];
    } catch (error) {
      [hits, notes] = [[], failure(error)];
    }
    if (aborted.aborted || signal.aborted) return;
    finder.ariaBusy = "false";
    if (total) caption.textContent = `${plural(total, "note")} with these words`;
    else caption.textContent = hits.length && !input.value.trim() ? "Changed lately" : "";
    const next = pages > 1 ? Math.min(list.children.length, hits.length - 1) : 0;
    fill(list, hits.map(row));
    fill(remarks, notes);
    chosen = -1;
    if (first) first = null;
    else if (hits.length) choose(next);
    else {
      reading?.abort();
      fill(preview);
    }
  });

  function showMore() {
    pages += 1;
    input.focus();
    find();
  }

  function row({ path, title, heading, snippet }, at) {
    const place = [path.split("/").slice(0, -1).join(" / "), heading !== title && heading]
      .filter(Boolean)
      .join(" · ");
    const words = snippet?.map((part, number) =>
      number % 2 ? h("mark", part) : part.replace(MARKUP, "").replace(RULES, " · "),
    );
    function onclick() {
      choose(at);
      turnToPreview();
    }
    const values = { id: `hit-${at}`, role: "option", onclick };
    return h("div.hit", values, h("b", title), place && h("small", place), words && h("p", words));
  }

  function choose(at) {
    chosen = at;
    [...list.children].forEach((each, number) => (each.ariaSelected = String(number === at)));
    input.setAttribute("aria-activedescendant", `hit-${at}`);
    list.children[at].scrollIntoView({ block: "nearest" });
    read(hits[at].path, hits[at].heading);
  }

  async function read(path, heading) {
    reading?.abort();
    const { signal: aborted } = (reading = new AbortController());
    const back = iconButton("back", "Back to the results", () =>
      element.classList.remove("reading"),
    );
    const hadFocus = preview.contains(document.activeElement);
    try {
      const note = await get("note", { path }, aborted);
      const near = h("footer");
      const properties = note.properties.map(([name, value]) => [
        h("dt", name),
        h("dd", nodes(value, read)),
      ]);
      const head = h(
        "header",
        back,
        h("span", note.path.split("/").slice(0, -1).join(" / ")),
        inObsidian(note.url),
      );
      const body = note.body.length
        ? prose(note.body, read)
        : h("p.notice", "There is no text to show here.");
      fill(
        preview,
        head,
        h("article", h("h1", note.title), properties.length && h("dl", properties), body, near),
      );
      if (hadFocus) preview.focus();
      preview.scrollTop = 0;
      const target = [...body.querySelectorAll("h2, h3, h4, h5, h6")].find(
        (each) => each.textContent === heading,
      );
      if (target?.offsetTop > preview.clientHeight * 0.7) preview.scrollTop = target.offsetTop - 90;
      const { related = [], backlinks = [] } = await get("related", { path }, aborted).catch(
        () => ({}),
      );
      fill(near, neighbours("Related", related), neighbours("Linked from", backlinks));
    } catch (error) {
      if (!aborted.aborted) fill(preview, h("header", back), failure(error));
    }
  }

  function neighbours(label, notes) {
    const chips = notes.map(({ path, title }) =>
      h("button.chip", { title: path, onclick: () => read(path) }, icon("note"), h("span", title)),
    );
    return (
      notes.length &&
      h("section", { "aria-label": label }, h("h2.label", label), h("div.sources", chips))
    );
  }

  input.addEventListener("input", () => {
    [first, pages] = [null, 1];
    find();
  });
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!hits.length || event.isComposing) return;
    if (step) choose(Math.max(0, Math.min(chosen + step, hits.length - 1)));
    else if (event.key !== "Enter" || matchMedia("(pointer: coarse)").matches) return;
    else if (event.ctrlKey || event.metaKey) preview.querySelector("header a")?.click();
    else {
      turnToPreview();
      preview.focus();
    }
    event.preventDefault();
  });
  input.value = queries.get(state.profile) ?? "";
  input.select();
  if (first) {
    read(first);
    turnToPreview();
  }
  find();
  return element;
}
