// Logs in, draws the frame, and shows the view that the address names.

import { get, kept, on, post, state, tab, tell } from "./api.js";
import { complain, failure, fill, h, iconButton } from "./dom.js";
import { sidebar } from "./sidebar.js";
import { history, proposals } from "./views/changes.js";
import { chat } from "./views/chat.js";
import { jobs } from "./views/jobs.js";
import { lock } from "./views/lock.js";
import { memory } from "./views/memory.js";
import { search } from "./views/search.js";
import { spend } from "./views/spend.js";

// Each is `view(signal, argument)`, and returns its element. The signal ends when it is left.
const VIEWS = { chat, search, proposals, history, jobs, memory, spend };

const app = document.getElementById("app");
let main, side, framing, showing;

async function enter() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  let problem = "";
  if (ticket) {
    window.history.replaceState(null, "", location.pathname);
    try {
      kept.set("key", (await post("enter", { ticket })).key);
      tab.set("key", "");
    } catch (error) {
      problem = error.message;
    }
  }
  try {
    await refresh();
  } catch (error) {
    if (error.status === 401 || error.status === 403)
      return locked(error.status === 403 ? error.message : problem);
    return fill(app, h("main.alone", failure(error, enter)));
  }
  frame();
}

async function refresh() {
  const asked = state.profile;
  const about = await get("overview");
  if (asked !== state.profile) return; // another was chosen meanwhile
  Object.assign(state, { about, profile: about.profile });
  app.classList.toggle("waiting", about.waiting > 0);
  for (const shelf of [kept, tab]) shelf.set("profile", state.profile);
  tell("about");
}

function locked(problem) {
  showing?.abort();
  framing?.abort();
  app.classList.remove("drawn");
  main = null;
  fill(
    app,
    lock(problem, () => refresh().then(frame)),
  );
}

function frame() {
  framing?.abort();
  framing = new AbortController();
  main = h("main", { tabindex: -1 });
  side = sidebar(Object.keys(VIEWS), framing.signal);
  const veil = h("div.veil", { onclick: () => drawer(false) });
  const menu = iconButton("menu", "Menu", () => drawer(true));
  const fresh = iconButton("plus", "New conversation", () => tell("converse", ""));
  const skip = h(
    "button.skip",
    { onclick: () => (main.querySelector("textarea, input") ?? main).focus() },
    "Skip to the content",
  );
  fill(app, skip, side, veil, h("div.stage", h("header.bar", menu, h("span.where"), fresh), main));
  show();
}

function drawer(open) {
  const was = app.classList.contains("drawn");
  app.classList.toggle("drawn", open);
  main.parentElement.inert = open;
  if (open) side.querySelector("[aria-current]")?.focus();
  else if (was) app.querySelector(".bar button").focus();
}

function show(argument) {
  if (!main) return;
  const wanted = location.hash.slice(1);
  const name = Object.hasOwn(VIEWS, wanted) ? wanted : "chat";
  const title = name[0].toUpperCase() + name.slice(1);
  showing?.abort();
  showing = new AbortController();
  drawer(false);
  document.title = `${title} · ${state.about.vault}`;
  app.querySelector(".where").textContent = state.profile;
  const { problem } = state.about;
  fill(
    main,
    problem
      ? h("div.alone", failure({ message: problem }, enter))
      : VIEWS[name](showing.signal, argument),
  );
  if (matchMedia("(pointer: fine)").matches) (main.querySelector("[data-first]") ?? main).focus();
  tell("shown", name);
}

// Titles and queries stay out of the address, and so out of the browser's history.
function go({ view, argument }) {
  if (location.hash !== `#${view}`) window.history.pushState(null, "", `#${view}`);
  show(argument);
}

on("go", go);
on("locked", () => main && locked(""));
on("changed", () => refresh().catch(() => {}));
on("converse", (session) => go({ view: "chat", argument: { session } }));
on("profile", async (name) => {
  const wasChoosing = document.activeElement.matches("select");
  state.profile = name;
  try {
    await refresh();
  } catch (error) {
    state.profile = state.about.profile; // the one whose notes are still shown
    tell("about");
    return complain(error);
  }
  fill(document.getElementById("toasts")); // its offer to undo was the other profile's
  show();
  if (wasChoosing) side.querySelector("select").focus(); // the arrow keys go on to the next
});

addEventListener("hashchange", () => (location.hash.startsWith("#ticket=") ? enter() : show()));
addEventListener("focus", () => main && tell("changed"));
addEventListener("keydown", (event) => {
  if (!main) return;
  if (event.key === "Escape" && app.classList.contains("drawn")) drawer(false);
  if (event.key === "k" && (event.metaKey || event.ctrlKey)) {
    event.preventDefault();
    go({ view: "search" });
  }
});

document.documentElement.dataset.theme = kept.get("theme");
enter();
