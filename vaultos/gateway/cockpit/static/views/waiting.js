// What waits for the person: the questions of jobs and cards, proposals, and conversations.

import { href } from "../address.js";
import { get, post, tell } from "../api.js";
import { action, h, toast, when, withCode } from "../dom.js";
import { splitName } from "../sidebar.js";
import { proposalCard, toApprove } from "./changes.js";
import { entry } from "./entry.js";
import { fold } from "./page.js";
import { heading, section } from "./section.js";

const TITLE = "Waiting for you";
const WORKING_MS = 2000;
const MOST_OPEN = 2;

const isShort = (text) => text.length < 800 && text.split("\n").length < 16;

export function waiting(signal) {
  const forms = new Map(); // by question, so that a redraw keeps what is being typed
  let timer;

  async function load() {
    const { working, ...found } = await get("today/waiting");
    clearTimeout(timer);
    // A conversation that begins to ask changes no file.
    if (working) timer = setTimeout(() => signal.aborted || element.update(), WORKING_MS);
    return found;
  }

  function question({ id, asker, asked, text, choices }) {
    if (!forms.has(id)) {
      const words = { label: "Your answer", placeholder: "Your answer", button: "Answer" };
      const save = (reply) => answer(id, reply);
      const form = entry(signal, { name: `answer ${id}`, ...words, save });
      forms.set(id, Object.assign(form, { question: text }));
    }
    const buttons = choices.map((each) => action("button", each, () => answer(id, each)));
    return h(
      "article.card",
      { "data-key": id },
      h("header", h("h2", text), h("time", when(asked))),
      h("p", `${asker} asks.`),
      choices.length && h("div.actions", buttons),
      forms.get(id),
    );
  }

  /** What was being typed for a question that has been answered elsewhere, or has expired. */
  function unsent([id, form]) {
    function onclick() {
      form.discard();
      forms.delete(id);
      element.redraw();
    }
    return h(
      "article.card",
      { "data-key": id },
      h("p", `“${form.question}” no longer waits, so this was not sent:`),
      h("pre.detail", form.box.value),
      h("div.actions", h("button", { onclick }, "Discard")),
    );
  }

  const conversation = ({ path, name }) =>
    h(
      "li",
      h("div.what", h("a", { href: href("chat", { session: path }) }, splitName(name).title)),
      h("span.tag.warn", "needs you"),
    );

  function draw({ questions, proposals, conversations }) {
    const total = questions.length + proposals.length + conversations.length;
    const isQuestion = ({ kind }) => kind === "question";
    const approvals = questions.filter((each) => !isQuestion(each));
    const areFew = approvals.length + proposals.length <= MOST_OPEN;
    const isUnsent = ([id, form]) => form.hasDraft() && !questions.some((each) => each.id === id);
    return [
      heading(TITLE, total),
      [...forms].filter(isUnsent).map(unsent),
      conversations.length && h("ul.rows.day", conversations.map(conversation)),
      questions.filter(isQuestion).map(question),
      approvals.map((each) => approval(each, areFew)),
      proposals.map((each) => proposal(each, areFew)),
      !total && h("p.notice", "Nothing. When a job or a card needs your word, it asks here."),
    ];
  }

  const element = section(signal, TITLE, load, draw);
  return element;
}

async function answer(id, reply) {
  const { message } = await post("today/answer", { id, reply }).finally(() => tell("changed"));
  toast(withCode(message));
}

function approval({ id, asker, asked, kind, text, reason, diff, detail, overview }, areFew) {
  const content = () =>
    h(
      "div.decision",
      h("p", reason),
      diff ? toApprove(diff, overview) : h("pre.detail", detail),
      h(
        "div.actions",
        action("button.primary", "Allow", () => answer(id, "yes")),
        action("button", "Decline", () => answer(id, "no")),
      ),
    );
  const about = { id, title: text, asker, time: asked, permissions: kind === "permissions" };
  return toDecide(about, content, areFew && isShort(diff ?? detail));
}

function proposal(row, areFew) {
  const about = { ...row, title: row.summary, time: row.created };
  return toDecide(about, () => proposalCard(row), areFew && isShort(row.diff));
}

/** Folded if it would push the day out of sight. Its buttons are inside, below all that is asked. */
function toDecide({ id, title, asker, time, permissions }, content, isOpen) {
  const head = h(
    "div",
    h("h2", title, permissions && h("span.tag.warn", "changes permissions")),
    h("small", [asker, when(time)].filter(Boolean).join(" · ")),
  );
  return h("article.card.to-decide", { "data-key": id }, fold(head, content, isOpen));
}
