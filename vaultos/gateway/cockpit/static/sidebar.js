// The profile switch, the views and past conversations.

import { go } from "./address.js";
import { get, kept, on, state, tab, tell } from "./api.js";
import { dayName, fill, h, icon, iconButton, latest } from "./dom.js";
import { refill, untilReleased } from "./redraw.js";

const THEMES = { "": "as the system", light: "light", dark: "dark" };
const STATUS_TAGS = { asking: ["needs you", "warn"], working: ["working", "good"] };
const POLL_MS = 3000;
const TITLES = { setup: "Set-up" };

export const titleOf = (view) => TITLES[view] ?? view[0].toUpperCase() + view.slice(1);

export function sidebar(views, signal) {
  const badge = h("span.badge");
  const links = views.map((view) =>
    h("a", { href: `#${view}` }, icon(view), titleOf(view), view === "proposals" && badge),
  );
  const profile = h("select", {
    "aria-label": "Profile",
    onchange: () => tell("profile", profile.value),
  });
  const update = () => {
    const { profiles, waiting, description } = state.about;
    if (String(profiles) !== String([...profile.options].map((each) => each.value))) {
      fill(
        profile,
        profiles.map((name) => h("option", { value: name }, name)),
      );
    }
    profile.value = state.profile;
    profile.title = description ?? "";
    badge.textContent = waiting || "";
  };
  update();
  on("about", update, signal);
  on(
    "shown",
    (name) => links.forEach((link, at) => (link.ariaCurrent = views[at] === name ? "page" : null)),
    signal,
  );
  return h(
    "aside",
    h("header", h("div.vault", state.about.vault), h("div.switch", profile, icon("more"))),
    h("nav", { "aria-label": "Views" }, links),
    conversations(signal),
    h("footer", themeButton(), iconButton("lock", "Forget the key", forgetKey)),
  );
}

/** A transcript's name is its time and its first words. */
export function splitName(name) {
  const [, date, title] = /^(\d{4}-\d\d-\d\d) \d{4} ?(.*)$/.exec(name) ?? [];
  return { date: date ? dayName(new Date(`${date}T12:00`)) : "", title: title || name };
}

function conversations(signal) {
  let [limit, current, drawn] = [30, "", ""];
  let timer;
  const list = h("div.list");
  const mark = (session) => {
    current = session;
    for (const row of list.querySelectorAll("[data-path]"))
      row.ariaCurrent = row.dataset.path === current ? "true" : null;
  };
  const row = ({ path, name, snippet, status }) => {
    const { date, title } = splitName(name);
    const onclick = () => go("chat", { session: path });
    return h(
      "button",
      { "data-path": path, "data-focus": path, title: name, onclick },
      h("span", title),
      status
        ? h("small.tag", { class: STATUS_TAGS[status][1] }, STATUS_TAGS[status][0])
        : date !== "Today" && h("small", date),
      snippet && h("p", snippet),
    );
  };
  const load = latest(async (aborted) => {
    const asked = { limit, query: query.value };
    const found = await get("conversations", asked, aborted).catch(() => null);
    await untilReleased(list);
    if (aborted.aborted || signal.aborted) return;
    clearTimeout(timer);
    if (found?.conversations.some((each) => each.status)) timer = setTimeout(load, POLL_MS);
    const seen = JSON.stringify([found, !query.value]);
    if (seen === drawn) return;
    drawn = seen;
    if (!found) return fill(list, h("p.faint", "They could not be loaded."));
    const more =
      found.more &&
      limit < 900 &&
      h(
        "button.faint",
        {
          onclick() {
            limit *= 3;
            load();
          },
        },
        "Show older",
      );
    const none = h("p.faint", query.value ? "Nothing like that was said." : "None yet.");
    refill(list, [found.conversations.length ? found.conversations.map(row) : none, more]);
    mark(current);
  });
  const query = h("input", {
    type: "search",
    placeholder: "Conversations",
    "aria-label": "Search conversations",
    oninput: load,
  });
  on("about", load, signal);
  on("shown", () => mark(""), signal);
  on("session", mark, signal);
  load();
  const fresh = iconButton("plus", "New conversation", () => go("chat", { new: "1" }));
  return h(
    "section.past",
    { "aria-label": "Conversations" },
    h("header", h("label", query, icon("search")), fresh),
    list,
  );
}

function themeButton() {
  const names = Object.keys(THEMES);
  const label = () => `Theme: ${THEMES[kept.get("theme")]}`;
  const button = h("button.quiet", icon("theme"), label());
  button.addEventListener("click", () => {
    kept.set("theme", names[(names.indexOf(kept.get("theme")) + 1) % names.length]);
    document.documentElement.dataset.theme = kept.get("theme");
    fill(button, icon("theme"), label());
  });
  return button;
}

function forgetKey() {
  for (const shelf of [kept, tab]) shelf.set("key", "");
  tell("locked");
}
