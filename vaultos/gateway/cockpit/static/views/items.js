// One element for each kind of item in a conversation.

import { href } from "../address.js";
import { state } from "../api.js";
import { action, complain, h, icon, iconButton, plural, toast, withCode } from "../dom.js";
import { diff, image, prose } from "../prose.js";
import { hush, say } from "../voice.js";
import { toApprove, undo } from "./changes.js";
import { fold } from "./page.js";

const VERBS = {
  search: "Search",
  read_note: "Read",
  write_note: "Write",
  edit_note: "Edit",
  append_note: "Add to",
  move_note: "Move",
  delete_note: "Delete",
  web_search: "Search the web",
  web_fetch: "Fetch",
};

const KINDS = {
  person: ({ text, images, notes }) =>
    h(
      "div.person",
      { dir: "auto" },
      images.length && h("div.sent", images.map(thumbnail)),
      notes.length && attached(notes),
      text,
    ),
  reply: ({ body, streaming }) =>
    h("div.reply", { class: streaming && body.length && "streaming" }, prose(body)),
  output: ({ body }) => h("div.output", prose(body)),
  notice: ({ text }) => h("p.notice", withCode(text)),
  error: ({ text }) => h("p.hint.bad", { role: "alert" }, withCode(text)),
  thought: ({ text, streaming }) =>
    h(
      "details.step",
      { class: streaming && "running" },
      h("summary", h("b", streaming ? "Thinking" : "Thought")),
      h("p", text),
    ),

  tool({ name, text, state: progress, error, diff: change }) {
    if (name === "clarify" && !error) return h("div", { hidden: true }); // its question follows
    const verb = Object.hasOwn(VERBS, name)
      ? VERBS[name]
      : name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
    const line = h(
      "div.step",
      { class: progress },
      h("b", verb),
      h("span", text),
      ["stopped", "unfinished"].includes(progress) && h("i", progress),
    );
    return h("div.tool", line, error && h("p.why", error), change && diff(change));
  },

  approval({ id, text, reason, detail, diff: change, overview, permissions, open, answer }, act) {
    const shown = () => (change ? toApprove(change, overview) : detail && h("pre.detail", detail));
    if (!open) {
      const outcome = answer === "yes" ? "You allowed" : answer ? "You declined" : "Not answered";
      const content = () => [h("p.notice", reason), shown()];
      return h(
        "div.settled",
        { class: answer === "no" && "declined" },
        fold([h("b", outcome), h("span", text)], content),
      );
    }
    const choice = (name, label, reply) =>
      action(name, label, () => act("reply", { item: id, text: reply }));
    return h(
      "section.asking.open",
      { "aria-label": "Approval" },
      h("h2", text, permissions && h("span.tag.warn", "changes permissions")),
      h("p", reason),
      shown(),
      h("div.actions", choice("button.primary", "Allow", "yes"), choice("button", "Decline", "no")),
    );
  },

  question({ id, text, choices, open, answer }, act) {
    if (!open)
      return h("div.answered", h("div.prose", h("p", text)), answer && h("div.person", answer));
    const buttons = choices.map((each) =>
      action("button", each, () => act("reply", { item: id, text: each })),
    );
    const how = h(
      "p",
      choices.length ? "Choose, or type an answer below." : "Type your answer below.",
    );
    return h(
      "section.asking.question.open",
      { "aria-label": "Question" },
      h("h2", text),
      how,
      choices.length && h("div.actions", buttons),
    );
  },

  end({ text, sources, turn, changed, state: outcome }) {
    const chips = sources.map(chip);
    const rest = chips.splice(matchMedia("(max-width: 30rem)").matches ? 1 : 3);
    const more = h(
      "button.chip",
      {
        "aria-label": plural(rest.length, "more source"),
        onclick() {
          more.replaceWith(...rest);
          rest[0].focus();
        },
      },
      `+${rest.length}`,
    );
    const speak = iconButton("sound", "Read aloud", () =>
      speak.ariaPressed === "true" ? hush() : say(text, speak),
    );
    speak.classList.add("speak");
    const copy = iconButton("copy", "Copy", () =>
      navigator.clipboard.writeText(text).then(() => toast("Copied."), complain),
    );
    const tools = text && h("span.tools", navigator.clipboard && copy, speak);
    return h(
      "div.end",
      h("div.sources", chips, rest.length && more, changed && changes(turn, changed, outcome)),
      tools,
    );
  },
};

const thumbnail = (path) => image(path, path.split("/").at(-1));

/** A note, which opens in Obsidian from its sidebar, and else in the preview. */
function chip({ path, title, url }) {
  const link = state.isFramed
    ? { href: url, title: `Open ${path}` }
    : { href: href("search", { note: path }), title: `Preview ${path}` };
  return h("a.button.chip", link, icon("note"), h("span", title));
}

function attached(notes) {
  const distinct = new Map(notes.map((note) => [note.path, note]));
  return [
    h("div.sources", { role: "group", "aria-label": "Attached" }, [...distinct.values()].map(chip)),
    notes.map(({ quote }) => quote && h("blockquote", quote)),
  ];
}

function changes(turn, count, outcome) {
  return h(
    "div.changed",
    { "data-key": turn }, // an item's id may pass to another turn when the transcript is reread
    h("a.button.quiet", { href: href("history", { turn }) }, `Changed ${plural(count, "note")}`),
    outcome !== "applied" && h("span.tag", outcome),
    outcome !== "undone" && action("button.quiet", "Undo", () => undo(turn)),
  );
}

export const drawItem = (item, act) => KINDS[item.kind](item, act);
