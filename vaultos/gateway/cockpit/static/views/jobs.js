// Jobs and their runs.

import { remember } from "../address.js";
import { get, post, tell } from "../api.js";
import { action, empty, h, icon, plural, toast, when, withCode } from "../dom.js";
import { prose } from "../prose.js";
import { editJob } from "./job-form.js";
import { fold, inObsidian, live, page } from "./page.js";

const TONES = { active: "good", ran: "good", broken: "bad", failed: "bad", missed: "warn" };
const NOT_SERVING =
  "Jobs keep their schedule only while `vaultos serve` runs, and it is not running on this device.";

const tag = (state) => h("span.tag", { class: TONES[state] }, state);
const change = (route, body) => post(route, body).finally(() => tell("changed"));

/** The server starts one run for each `run_key`, and none while another is under way. */
export function runButton({ path, run_key }, isRunning, label = "Run now") {
  const button = action("button", isRunning ? "Running…" : label, async () => {
    const { started } = await change("jobs/run", { path, run_key });
    if (!started) toast("It has been started already.");
  });
  button.dataset.focus = `run ${path}`;
  return button;
}

export function jobs(signal, { job: chosen }) {
  let isArriving = Boolean(chosen);

  async function edit(job) {
    const path = await editJob(signal, job);
    // A redraw may have replaced the button to which the dialog would return the focus.
    const isItsButton = (each) => each.dataset.focus === `edit ${job?.path}`;
    if (!path) return [...list.querySelectorAll("button")].find(isItsButton)?.focus();
    [chosen, isArriving] = [path, true];
    remember({ job: path });
    list.reload();
  }

  function card(job, owner) {
    const { path, name, enabled } = job;
    const isChosen = path === chosen;
    const starts = [
      job.schedule,
      ...job.watch.map((folder) => `new notes in ${folder}`),
      job.pages,
    ];
    const toggle = action("button", enabled ? "Pause" : "Resume", () =>
      change("jobs/switch", { path, enabled: !enabled }),
    );
    toggle.dataset.focus = `switch ${path}`;
    const prompt = fold(h("span", "What it does"), () => prose(job.prompt), isChosen);
    const older = job.run_count - job.runs.length;
    return h(
      "article.card",
      { class: isChosen && "chosen", "aria-label": name, "data-key": path, tabindex: -1 },
      h("header", h("h2", name, tag(job.state)), job.next && h("time", `Next: ${when(job.next)}`)),
      h("p", starts.flat().filter(Boolean).join("; ") || "On request"),
      job.problem && h("p.hint.bad", withCode(job.problem)),
      job.not_allowed.length && addresses(job, owner),
      h("ul.runs", job.prompt.length && h("li", prompt), job.runs.map(runRow)),
      older > 0 && h("p.notice", `And ${plural(older, "other run")}, in the folder Runs.`),
      h(
        "div.actions",
        runButton(
          job,
          job.runs.some((run) => run.status === "running"),
        ),
        toggle,
        job.form && h("button", { onclick: () => edit(job), "data-focus": `edit ${path}` }, "Edit"),
        inObsidian(job.url),
      ),
    );
  }

  function draw({ jobs, serving, owner }) {
    const cards = jobs.map((job) => card(job, owner));
    const wanted = cards.find((each) => each.dataset.key === chosen);
    const isMissing = isArriving && !wanted;
    if (isArriving && wanted) {
      isArriving = false;
      queueMicrotask(() => {
        wanted.scrollIntoView({ block: "nearest" });
        wanted.focus({ preventScroll: true });
      });
    }
    total.textContent = jobs.length ? plural(jobs.length, "job") : "";
    const isIdle = !serving && jobs.some((job) => job.state === "active");
    const how = "Make one above, or ask in the chat: “Every Friday at four, sum up my week.”";
    return [
      isMissing && h("p.hint", `This profile has no job at ${chosen}.`),
      isIdle && h("p.hint", withCode(NOT_SERVING)),
      jobs.length ? cards : empty("No jobs", how),
    ];
  }

  const total = h("span.notice");
  const list = live(signal, () => get("jobs"), draw);
  return page(
    "Jobs",
    "Work that runs on a schedule. Each job is a note that you can edit.",
    h("div.tools-row", h("button", { onclick: () => edit(null) }, icon("plus"), "New job"), total),
    list,
  );
}

function runRow(run) {
  const head = [h("time", when(run.time)), h("span", run.summary), tag(run.status)];
  const details = fold(head, () =>
    run.text.length ? prose(run.text) : h("p.notice", run.summary || "It has no output yet."),
  );
  details.firstChild.dataset.focus = run.path; // its words change when it ends
  return h("li", details);
}

function addresses({ path, not_allowed }, owner) {
  const allow = action("button", "Allow these addresses", async () => {
    const { problems } = await change("jobs/allow", { path, addresses: not_allowed });
    toast(problems.join(" ") || "Allowed.", { kind: problems.length ? "bad" : "" });
  });
  return h(
    "div.hint",
    "It is not yet allowed to fetch:",
    h(
      "ul",
      not_allowed.map((address) => h("li", address)),
    ),
    owner ? allow : withCode("The owner can allow that with `vaultos job allow`."),
  );
}
