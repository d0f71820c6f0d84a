// Proposals and the history.

import { get, post, tell } from "../api.js";
import { action, empty, h, toast, when, withCode } from "../dom.js";
import { diff } from "../prose.js";
import { fold, page } from "./page.js";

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

export function proposals() {
  return page(
    "Proposals",
    "Changes that needed your approval when you were not there to ask.",
    async (reload) => {
      const waiting = await get("proposals");
      if (!waiting.length)
        return empty(
          "Nothing waits for you",
          "When a job wants to delete or rewrite a note, it shows up here first.",
        );
      return waiting.map(({ id, summary, reason, created, permissions, problem, ...change }) => {
        const settle = (name, label) =>
          action(name, label, async () => {
            try {
              toast((await post(`proposals/${id}/${label.toLowerCase()}`)).message);
            } finally {
              tell("changed");
              await reload();
            }
          });
        return h(
          "article.card",
          h(
            "header",
            h("h2", summary, permissions && h("span.tag.warn", "changes permissions")),
            h("time", when(created)),
          ),
          h("p", reason),
          problem ? h("p.hint.bad", withCode(problem)) : toApprove(change.diff, change.overview),
          h(
            "div.actions",
            !problem && settle("button.primary", "Accept"),
            settle("button", "Reject"),
          ),
        );
      });
    },
  );
}

/** Undoes a change, and returns whether all of it was undone. */
export async function undo(id) {
  const { message, whole } = await post(`history/${id}/undo`);
  toast(message, { kind: whole ? "" : "bad" });
  return whole;
}

export function history(signal, wanted) {
  let limit = 30;
  const opened = new Set([wanted]);
  return page(
    "History",
    "What this profile has changed from this device. Undoing keeps what you typed since.",
    async (reload) => {
      const { entries, more } = await get("history", { limit });
      if (!entries.length)
        return empty(
          "No changes yet",
          "Each edit will be listed here, with its diff and a way back.",
        );
      const rows = entries.map(({ id, time, label, origin, state, summaries }) => {
        const what =
          summaries.slice(0, 2).join("; ") +
          (summaries.length > 2 ? `, and ${summaries.length - 2} more` : "");
        const why = origin === "turn" && label ? `“${label}”` : (ORIGINS[origin] ?? origin);
        const head = h(
          "div",
          h("b", what),
          h("small", [when(time), why].filter(Boolean).join(" · ")),
        );
        const content = async () => {
          const { diff: change } = await get(`history/${id}`);
          return change
            ? diff(change)
            : h("p.notice", "This profile may not read what was changed.");
        };
        const details = fold(head, content, opened.has(id), (open) =>
          open ? opened.add(id) : opened.delete(id),
        );
        const back = state !== "undone" && action("button", "Undo", () => undo(id).finally(reload));
        return h(
          "li",
          { class: state === "undone" && "past" },
          details,
          h("div.beside", state !== "applied" && h("span.tag", state), back),
        );
      });
      return [
        h("ul.rows.history", rows),
        more &&
          h(
            "button.quiet",
            {
              onclick() {
                limit += 100;
                reload();
              },
            },
            "Show older",
          ),
      ];
    },
  );
}
