// Jobs and their runs.

import { get, post } from "../api.js";
import { action, empty, h, when, withCode } from "../dom.js";
import { prose } from "../prose.js";
import { fold, inObsidian, live, page } from "./page.js";

const TONES = { active: "good", ran: "good", broken: "bad", failed: "bad", missed: "warn" };

export function jobs(signal) {
  const opened = new Set();
  const folded = (key, head, content) =>
    fold(head, content, opened.has(key), (open) => (open ? opened.add(key) : opened.delete(key)));
  const tag = (state) => h("span.tag", { class: TONES[state] }, state);

  function card(job, reload) {
    const button = (label, route, body) => {
      const element = action("button", label, () =>
        post(route, { path: job.path, ...body }).finally(reload),
      );
      element.dataset.focus = `${route} ${job.path}`;
      return element;
    };
    const starts = [
      job.schedule,
      ...job.watch.map((folder) => `new notes in ${folder}`),
      ...job.pages,
    ]
      .filter(Boolean)
      .join("; ");
    const runs = job.runs.map((run) => {
      const head = [h("time", when(run.time)), h("span", run.summary), tag(run.status)];
      return h(
        "li",
        folded(run.path, head, () =>
          run.text.length ? prose(run.text) : h("p.notice", run.summary || "It has no output yet."),
        ),
      );
    });
    return h(
      "article.card",
      h(
        "header",
        h("h2", job.name, tag(job.state)),
        job.next && h("time", `Next: ${when(job.next)}`),
      ),
      h("p", starts || "On request"),
      job.problem && h("p.hint.bad", withCode(job.problem)),
      h(
        "ul.runs",
        job.prompt.length &&
          h(
            "li",
            folded(job.path, h("span", "What it does"), () => prose(job.prompt)),
          ),
        runs,
      ),
      h(
        "div.actions",
        button("Run now", "jobs/run"),
        button(job.enabled ? "Pause" : "Resume", "jobs/switch", { enabled: !job.enabled }),
        inObsidian(job.url),
      ),
    );
  }

  return page(
    "Jobs",
    "Work that runs on a schedule. Each job is a note that you can edit.",
    live(
      signal,
      () => get("jobs"),
      ({ jobs, serving }, reload) => {
        if (!jobs.length)
          return empty(
            "No jobs",
            "Ask for one in the chat: “Every Friday at four, sum up my week.”",
          );
        const isIdle = !serving && jobs.some((job) => job.state === "active");
        const hint =
          isIdle &&
          h(
            "p.hint",
            withCode(
              "Jobs keep their schedule only while `vaultos serve` runs, and it is not running on this device.",
            ),
          );
        return [hint, jobs.map((job) => card(job, reload))];
      },
    ),
  );
}
