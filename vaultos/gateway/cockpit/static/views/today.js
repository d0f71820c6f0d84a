// The first view: a capture box, what waits, the agenda, the briefing and the cards in work.

import { href } from "../address.js";
import { get, on, post, tell } from "../api.js";
import { action, fill, h, when, withCode } from "../dom.js";
import { prose } from "../prose.js";
import { longDate } from "../times.js";
import { agenda, events } from "./agenda.js";
import { undo } from "./changes.js";
import { entry } from "./entry.js";
import { runButton } from "./jobs.js";
import { inObsidian, page } from "./page.js";
import { heading, section } from "./section.js";
import { waiting } from "./waiting.js";

const LANES = { Doing: ["good", "doing"], Blocked: ["warn", "blocked"] };

export function today(signal) {
  const [date, advice] = [h("span", "\u00a0"), h("p.hint")];
  const setUp = h("a", { href: href("setup") }, "Choose a model");

  async function readDay() {
    const about = await get("today", {}, signal).catch(() => null); // the sections say why
    if (!about) return;
    date.textContent = longDate(about.day);
    if (about.has_model) fill(advice);
    else if (!advice.firstChild)
      fill(advice, h("strong", "No model is set. "), "Capture, tasks and search work. ", [
        setUp,
        " to chat, and for briefings.",
      ]);
  }

  on("changed", readDay, signal); // which also comes on each minute, and so at midnight
  readDay();

  return page(
    "Today",
    date,
    h(
      "div.today",
      advice,
      capture(signal),
      h(
        "div.parts",
        waiting(signal),
        h("div.schedule", events(signal), agenda(signal)),
        section(signal, "Briefing", () => get("today/briefing"), briefing),
        section(signal, "Cards in work", () => get("today/cards"), cards),
      ),
    ),
  );
}

function capture(signal) {
  const receipt = h("div.receipt", { role: "status" });
  const form = entry(signal, {
    name: "capture",
    label: "Capture",
    placeholder: "A thought, or [ ] a task",
    button: "Capture",
    async save(text, id) {
      fill(receipt);
      const { message, turn } = await post("capture", { text, id });
      const back = action("button.quiet", "Undo", async () => {
        if (!(await undo(turn))) return;
        fill(receipt);
        form.box.focus();
      });
      back.ariaLabel = "Undo the capture";
      fill(receipt, h("span", withCode(message)), back);
      tell("changed");
    },
  });
  form.box.dataset.first = "";
  return [form, receipt];
}

function briefing({ job, briefing }) {
  const title = heading("Briefing", briefing && h("time", when(briefing.time)));
  if (!job)
    return [
      title,
      h(
        "p.notice",
        "The latest result of a job with “briefing” in its name appears here. ",
        h("a", { href: href("jobs") }, "Make one in Jobs"),
        ".",
      ),
    ];
  const link = h("a", { href: href("jobs", { job: job.path }) }, job.name);
  const state = job.enabled ? " writes it." : " writes it, and is paused.";
  return [
    title,
    job.status === "failed" && h("p.hint.bad", "The last run failed. ", withCode(job.summary)),
    briefing && prose(briefing.body),
    h(
      "div.foot",
      h("p.notice", !briefing && "There is none yet. ", "The job ", link, state),
      runButton(job, job.status === "running", "Write one now"),
    ),
  ];
}

function cards({ board, cards, serving }) {
  const title = heading("Cards in work", cards.length, board && inObsidian(board.url));
  if (!cards.length) {
    const how = board
      ? `Put a card in the lane “For the agent” of ${board.title}, and follow its work here.`
      : "The agent can work through a Kanban board. Name one as `board` in this profile's SOUL.md.";
    return [title, h("p.notice", withCode(how))];
  }
  const rows = cards.map(({ lane, body, event }) => {
    const [tone, state] = LANES[lane] ?? ["", "queued"];
    return h(
      "li",
      h("div.what", prose(body), event.length && h("small", prose(event))),
      h("span.tag", { class: tone }, state),
    );
  });
  const isIdle = !serving && cards.some(({ lane }) => !LANES[lane]);
  return [
    title,
    h("ul.rows.day", rows),
    isIdle && h("p.notice", withCode("Queued cards start once `vaultos serve` runs.")),
  ];
}
