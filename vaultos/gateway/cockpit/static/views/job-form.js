// The dialog that makes or edits a job.

import { get, post, tell } from "../api.js";
import { action, complain, fill, h, latest, toast, withCode } from "../dom.js";
import { draftOf } from "../draft.js";
import { shortDate, timeOf } from "../times.js";
import { undo } from "./changes.js";

const BLANK = { name: "", schedule: "", prompt: "", deliver: "me", version: "" };
const LABELS = { name: "Name", schedule: "Schedule", prompt: "What to do", deliver: "Deliver to" };
const TARGETS = { me: "Me", all: "Everyone this profile reaches", none: "Nobody: keep it here" };

/** Resolves to the job's path once it is saved, or to "". Only Cancel discards the typing. */
export function editJob(signal, job) {
  const path = job?.path ?? "";
  const draft = draftOf(`job ${path}`);
  // `base` is the note as it was when the typing began.
  let { base = job?.form ?? BLANK, values = base } = draft.get() ?? {};

  const fields = {
    name: h("input", { required: true, autocomplete: "off" }),
    schedule: h("input", {
      placeholder: "weekdays at 07:30",
      autocomplete: "off",
      autocapitalize: "none",
      "aria-describedby": "job-times",
    }),
    prompt: h("textarea", { rows: 6, dir: "auto" }),
    deliver: h("select"),
  };
  const notes = {
    schedule: h("p.notice", { id: "job-times", role: "status" }),
    deliver: h("p.notice"),
  };
  const problem = h("div.hint.bad", { role: "alert" });
  const submit = h("button.primary", "Save");
  let offered = [];

  function showTargets() {
    const options = [...new Set([...offered, base.deliver, values.deliver])];
    fill(
      fields.deliver,
      options.map((value) => h("option", { value }, TARGETS[value] ?? value)),
    );
    fields.deliver.value = values.deliver;
  }

  const showTimes = latest(async (signal) => {
    const asked = post("jobs/times", { path, schedule: values.schedule }, signal);
    const found = await asked.catch((error) => ({ problem: error.message }));
    if (signal.aborted) return;
    fields.schedule.ariaInvalid = found.problem ? "true" : null;
    notes.schedule.classList.toggle("bad", Boolean(found.problem));
    fill(notes.schedule, found.problem ? withCode(found.problem) : timesText(found, job));
  }, 200);

  function show() {
    showTargets();
    for (const name in fields) fields[name].value = values[name];
    showTimes();
  }

  function oninput({ target }) {
    values = { ...values, [target.name]: target.value };
    draft.set({ base, values });
    if (target === fields.schedule) showTimes();
  }

  /** Takes in what changed in the note, and shows its words where they clash with the typing. */
  async function catchUp() {
    const now = (await get("jobs")).jobs.find((each) => each.path === path)?.form;
    if (!now) throw new Error("The job's note has gone, or cannot be read.");
    const changed = Object.keys(LABELS).filter((name) => now[name] !== base[name]);
    const clashes = changed.filter((name) => ![base[name], now[name]].includes(values[name]));
    for (const name of changed)
      if (!clashes.includes(name)) values = { ...values, [name]: now[name] };
    base = now;
    draft.set({ base, values });
    show();
    fill(
      problem,
      clashes.map((name) => [
        `Saving will replace this, which the note now has under “${LABELS[name]}”:`,
        h("pre.detail", now[name]),
      ]),
    );
    submit.focus();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    fill(problem);
    try {
      // Only what was changed, as a field cannot hold every text that a note can.
      const changed = Object.entries(values).filter(([name, text]) => text !== base[name]);
      const form = { ...Object.fromEntries(changed), path, version: base.version };
      const saved = await post("jobs/save", form);
      draft.set(null);
      dialog.close(saved.path);
      const offer = saved.turn && action("button.quiet", "Undo", () => undo(saved.turn));
      toast(offer ? "Saved." : "Nothing was changed.", { offer: offer || null });
      tell("changed");
    } catch (error) {
      const isStale = error.code === "stale";
      fill(
        problem,
        h("p", withCode(error.message)),
        isStale && action("button", "Load its changes, and keep mine", catchUp),
      );
      problem.scrollIntoView({ block: "nearest" });
    }
    submit.ariaDisabled = null;
  }

  function cancel() {
    draft.set(null);
    dialog.close();
  }

  const rows = Object.entries(fields).map(([name, field]) => {
    Object.assign(field, { name, id: `job-${name}` });
    return h("div.field", h("label.label", { for: field.id }, LABELS[name]), field, notes[name]);
  });
  const dialog = h(
    "dialog.job-form",
    { "aria-labelledby": "job-title" },
    h(
      "form",
      { onsubmit, oninput },
      h("h2", { id: "job-title" }, job ? "Edit the job" : "New job"),
      rows,
      problem,
      h("div.actions", submit, h("button", { type: "button", onclick: cancel }, "Cancel")),
    ),
  );
  get("jobs/targets").then(({ targets, has_gateway }) => {
    offered = targets;
    showTargets();
    if (!has_gateway) fill(notes.deliver, "No chat app is connected, so read its results here.");
  }, complain);
  show();
  document.body.append(dialog);
  dialog.showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(signal.aborted ? "" : dialog.returnValue);
    }),
  );
}

function timesText({ times, zone, once }, job) {
  if (!times.length && job?.watch.length) return "With none, it runs for new notes.";
  if (!times.length && job?.pages.length) return "With none, its pages are checked hourly.";
  if (!times.length)
    return withCode(
      "Such as `every friday at 16`, `every 2h` or `in 20m`. With none, it runs on request.",
    );
  const list = times.map((time) => h("time", `${shortDate(time)}, ${timeOf(time)}`));
  return [`${once ? "Once" : "Next"}, in ${zone}:`, list];
}
