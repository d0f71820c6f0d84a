// Today's events, and its tasks, birthdays and reminders.

import { href } from "../address.js";
import { get, post, tell } from "../api.js";
import { action, complain, h, toast, withCode } from "../dom.js";
import { prose } from "../prose.js";
import { shortDate, timeOf } from "../times.js";
import { undo } from "./changes.js";
import { heading, section } from "./section.js";

const PENDING_MS = 1500;
const URGENT = ["highest", "high"];

export function events(signal) {
  let timer;
  let refresh = "";
  async function load() {
    const query = { refresh };
    refresh = "";
    const found = await get("today/events", query);
    clearTimeout(timer);
    if (found.pending.length)
      timer = setTimeout(() => signal.aborted || element.update(), PENDING_MS);
    return found;
  }
  function draw({ day, items, total, problems, pending, has_calendar }, reload) {
    const again = action("button.quiet", "Refresh", () => {
      refresh = "1";
      return reload();
    });
    const none = has_calendar
      ? "No events today."
      : "Events appear here from each `.ics` file in the vault, and each `[calendars.NAME]` in config.toml.";
    const rows = items.map((event) => eventRow(event, day));
    return [
      heading("Events", total, has_calendar && again),
      problems.map(({ calendar, problem }) =>
        h(
          "p.hint.bad",
          `Events may be missing from the calendar “${calendar}”. `,
          withCode(problem),
        ),
      ),
      total && h("ul.rows.day", rows),
      pending.map((name) => h("p.notice", `Still reading the calendar “${name}”…`)),
      !(total || problems.length || pending.length) && h("p.notice", withCode(none)),
    ];
  }
  const element = section(signal, "Events", load, draw);
  return element;
}

function eventRow({ title, start, end, all_day, place, tentative }, today) {
  const isToday = (iso) => iso.startsWith(today);
  const lastDay = !isToday(end) && shortDate(end, today);
  const ending = [lastDay, !all_day && timeOf(end)].filter(Boolean).join(", ");
  const details = [ending && end !== start && `until ${ending}`, place, tentative && "tentative"];
  return h(
    "li",
    h("time.at", all_day ? "All day" : isToday(start) ? timeOf(start) : "Earlier"),
    h("div.what", h("div.prose", { dir: "auto" }, title), small(details)),
  );
}

function small(parts) {
  const given = parts.filter(Boolean);
  return (
    given.length &&
    h(
      "small",
      given.map((part, at) => [at && " · ", part]),
    )
  );
}

export function agenda(signal) {
  const expanded = new Set();
  // What was ticked here keeps its place, so that no other task slides under the pointer.
  let ticked = [];

  async function tick(task, name, at, day) {
    const own = { task, name, at, day, turn: "" };
    ticked = [...ticked.filter((each) => each.task.id !== task.id || each.turn), own];
    element.redraw();
    try {
      const { message, warned, turn } = await post("today/tick", { path: task.path, id: task.id });
      own.turn = turn;
      if (warned) toast(message, { kind: "bad" });
    } catch (error) {
      complain(error);
    }
    await element.reload();
    if (!own.turn) forget(own);
    tell("changed");
  }

  function forget(own) {
    ticked = ticked.filter((each) => each !== own);
    element.redraw();
  }

  async function untick(own) {
    if (!own.turn || own.isUndoing) return;
    own.isUndoing = true;
    // If it fails, the note has the last word.
    await undo(own.turn).catch(complain);
    await element.reload();
    forget(own);
  }

  function taskRow(task, day, own, toggle) {
    const body = prose(task.body);
    const box = h("input", {
      type: "checkbox",
      checked: Boolean(own),
      disabled: Boolean(task.locked),
      "aria-label": body.textContent,
      "data-focus": `${task.path} ${task.id}`,
      onclick(event) {
        event.preventDefault();
        if (event.detail < 2) toggle();
      },
    });
    function takeBack() {
      box.focus({ preventScroll: true }); // the button is about to go
      return toggle();
    }
    const back = own && action("button.quiet", "Undo", takeBack);
    back?.setAttribute("aria-label", `Undo: ${body.textContent}`);
    const details = [
      task.when !== day && h("span.late", shortDate(task.when, day)),
      URGENT.includes(task.priority) && `${task.priority} priority`,
      task.recurrence,
      h("a", { href: task.url, title: `Open ${task.path} in Obsidian` }, task.title),
      task.locked,
    ];
    return h(
      "li",
      { class: own && "past", "data-key": `${task.path} ${task.id}` },
      h("label.tick", box),
      h("div.what", body, small(details)),
      back,
    );
  }

  function group({ name, title, total, entries }, day) {
    const done = ticked.filter((each) => each.name === name && each.day === day);
    const same = (one, other) => one.id === other.id && one.path === other.path;
    const listed = entries.map((task) => ({ task }));
    for (const own of done.sort((one, other) => one.at - other.at)) {
      const still = listed.find((each) => same(each.task, own.task));
      if (!still) listed.splice(own.at, 0, { task: own.task, own });
      else if (!own.turn || own.isUndoing) still.own = own; // otherwise it was undone elsewhere
    }
    if (!listed.length) return null;
    const rows = listed.map(({ task, own }, at) =>
      "id" in task
        ? taskRow(task, day, own, () => (own ? untick(own) : tick(task, name, at, day)))
        : otherRow(task),
    );
    const rest = total - entries.length;
    const more = expanded.has(name)
      ? h("p.notice", withCode(`And ${rest} more. \`vaultos agenda -n 0\` lists them all.`))
      : action("button.quiet", `Show ${rest} more`, () => {
          expanded.add(name);
          return element.reload();
        });
    return h(
      "div.group",
      { "data-key": name },
      h("h3.label", `${title} `, h("span.total", String(total))),
      h("ul.rows.day", rows),
      rest && more,
    );
  }

  function draw({ day, sections, warnings }) {
    const groups = sections.map((each) => group(each, day));
    const hasTasks = groups.some((each) => each?.querySelector(".tick"));
    const none =
      "Nothing is due. Tasks appear here from today's note, and from any note by their date, as in `📅 " +
      `${day}\`.`;
    return [
      heading("Agenda"),
      !hasTasks && h("p.notice", withCode(none)),
      groups,
      warnings.map((text) => h("p.notice", text)),
    ];
  }

  const load = () => get("today/agenda", { expanded: [...expanded].join() });
  const element = section(signal, "Agenda", load, draw);
  return element;
}

/** A birthday, or a job or reminder, which has a time of day. */
function otherRow({ when, body, path, url }) {
  const isJob = when.length > 10;
  const link = h("a.plain", { href: isJob ? href("jobs", { job: path }) : url }, prose(body));
  return h("li", isJob && h("time.at", timeOf(when)), h("div.what", link));
}
