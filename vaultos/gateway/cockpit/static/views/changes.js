// Proposals and the history.

import { get, post, tell } from "../api.js";
import { action, empty, h, toast, when, withCode } from "../dom.js";
import { diff } from "../prose.js";
import { fold, live, page } from "./page.js";

const ORIGINS = {
  turn: "",
  command: "by you",
  job: "by a job",
  review: "by the review",
  capture: "a capture",
};

/** A change to approve. If it has an overview, its diff is long, and is drawn only when opened. */
export function toApprove(change, overview) {
  if (!overview) return diff(change, true);
  return h(
    "div",
    h("pre.detail", overview),
    fold("The whole diff", () => diff(change, true)),
  );
}

/** A proposal, with its whole diff and the buttons that settle it. */
export function proposalCard({ id, summary, reason, created, permissions, problem, ...change }) {
  const settle = (name, label) =>
    action(name, label, async () => {
      const route = `proposals/${id}/${label.toLowerCase()}`;
      toast((await post(route).finally(() => tell("changed"))).message);
    });
  return h(
    "article.card",
    { "data-key": id },
    h(
      "header",
      h("h2", summary, permissions && h("span.tag.warn", "changes permissions")),
      h("time", when(created)),
    ),
    h("p", reason),
    problem ? h("p.hint.bad", withCode(problem)) : toApprove(change.diff, change.overview),
    h("div.actions", !problem && settle("button.primary", "Accept"), settle("button", "Reject")),
  );
}

export function proposals(signal) {
  const none = () =>
    empty(
      "Nothing waits for you",
      "When a job wants to delete or rewrite a note, it shows up here first.",
    );
  return page(
    "Proposals",
    "Changes that needed your approval when you were not there to ask.",
    live(
      signal,
      () => get("proposals"),
      (waiting) => (waiting.length ? waiting.map(proposalCard) : none()),
    ),
  );
}

/** Undoes a change, and returns whether all of it was undone. */
export async function undo(id) {
  const { message, whole } = await post(`history/${id}/undo`).finally(() => tell("changed"));
  toast(message, { kind: whole ? "" : "bad" });
  return whole;
}

function historyRow({ id, time, label, origin, state, summaries }, isOpen) {
  const what =
    summaries.slice(0, 2).join("; ") +
    (summaries.length > 2 ? `, and ${summaries.length - 2} more` : "");
  const why = origin === "turn" && label ? `“${label}”` : (ORIGINS[origin] ?? origin);
  const head = h("div", h("b", what), h("small", [when(time), why].filter(Boolean).join(" · ")));
  const content = async () => {
    const { diff: change } = await get(`history/${id}`);
    return change ? diff(change) : h("p.notice", "This profile may not read what was changed.");
  };
  const back = state !== "undone" && action("button", "Undo", () => undo(id));
  return h(
    "li",
    { class: state === "undone" && "past", "data-key": id },
    fold(head, content, isOpen),
    h("div.beside", state !== "applied" && h("span.tag", state), back),
  );
}

export function history(signal, { turn = "" }) {
  let limit = 30;
  let isFirst = true;
  function draw({ entries, more }, reload) {
    if (!entries.length)
      return empty(
        "No changes yet",
        "Each edit will be listed here, with its diff and a way back.",
      );
    const rows = entries.map((entry) => historyRow(entry, entry.id === turn));
    const wanted = isFirst && rows.find((row) => row.dataset.key === turn);
    if (wanted) queueMicrotask(() => wanted.scrollIntoView({ block: "center" }));
    isFirst = false;
    function showOlder() {
      limit = entries.length + 100;
      reload();
    }
    return [
      h("ul.rows.history", rows),
      more && h("button.quiet", { onclick: showOlder }, "Show older"),
    ];
  }
  return page(
    "History",
    "What this profile has changed from this device. Undoing keeps what you typed since.",
    live(signal, () => get("history", { limit, turn }), draw),
  );
}
