// Logs in, draws the frame, and shows the view that the address names.

import { address, go, href } from "./address.js";
import { get, kept, on, post, state, tab, tell } from "./api.js";
import { complain, failure, fill, h, iconButton, oneAtATime } from "./dom.js";
import { follow } from "./follow.js";
import "./host.js";
import { sidebar, titleOf } from "./sidebar.js";
import { history, proposals } from "./views/changes.js";
import { chat } from "./views/chat.js";
import { jobs } from "./views/jobs.js";
import { lock } from "./views/lock.js";
import { memory } from "./views/memory.js";
import { search } from "./views/search.js";
import { setup } from "./views/setup.js";
import { spend } from "./views/spend.js";
import { today } from "./views/today.js";

// Each is `view(signal, place)`, and returns its element. The signal ends when it is left. An
// element with `moveTo(place)` is kept while the address stays in its view. The first is the default.
const VIEWS = { today, chat, search, proposals, history, jobs, memory, spend, setup };

const app = document.getElementById("app");
let main, side, framing, showing, shown;

async function enter() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  let problem = "";
  if (ticket && !state.isFramed) {
    window.history.replaceState(null, "", location.pathname);
    try {
      kept.set("key", (await post("enter", { ticket })).key);
      tab.set("key", "");
    } catch (error) {
      problem = error.message;
    }
  }
  try {
    await start();
  } catch (error) {
    if (!state.isFramed && (error.status === 401 || error.status === 403))
      return locked(error.status === 403 ? error.message : problem);
    fill(app, h("main.alone", failure(error, enter)));
  }
}

async function start() {
  state.profile = address().profile ?? state.profile;
  const { revision } = await get("revision");
  await refresh();
  frame();
  follow(revision, framing.signal);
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
  fill(app, lock(problem, start));
}

function frame() {
  framing?.abort();
  framing = new AbortController();
  main = h("main", { tabindex: -1 });
  side = sidebar(Object.keys(VIEWS), framing.signal);
  const veil = h("div.veil", { onclick: () => drawer(false) });
  const menu = iconButton("menu", "Menu", () => drawer(true));
  const fresh = iconButton("plus", "New conversation", () => go("chat", { new: "1" }));
  const skip = h(
    "button.skip",
    { onclick: () => (main.querySelector("textarea, input") ?? main).focus() },
    "Skip to the content",
  );
  fill(app, skip, side, veil, h("div.stage", h("header.bar", menu, h("span.where"), fresh), main));
  shown = null;
  show();
}

function drawer(open) {
  const was = app.classList.contains("drawn");
  app.classList.toggle("drawn", open);
  main.parentElement.inert = open;
  if (open) side.querySelector("[aria-current]")?.focus();
  else if (was) app.querySelector(".bar button").focus();
}

function show() {
  if (!main) return;
  const wanted = address();
  const name = Object.hasOwn(VIEWS, wanted.view) ? wanted.view : Object.keys(VIEWS)[0];
  const { profile, problem, vault } = state.about;
  const isSame = shown?.name === name && shown.profile === profile && shown.problem === problem;
  // A place in a profile that has gone means nothing in the one that is shown instead.
  const place = (wanted.profile ?? profile) === profile ? wanted.place : {};
  window.history.replaceState(window.history.state, "", href(name, place));
  drawer(false);
  if (isSame && main.firstChild.moveTo) return main.firstChild.moveTo(place);
  shown = { name, profile, problem };
  showing?.abort();
  showing = new AbortController();
  document.title = `${titleOf(name)} · ${vault}`;
  app.querySelector(".where").textContent = profile;
  fill(
    main,
    problem
      ? h("div.alone", failure({ message: problem }, enter))
      : VIEWS[name](showing.signal, place),
  );
  // A frame must not take the focus from the note beside it.
  const mayFocus = state.isFramed ? document.hasFocus() : matchMedia("(pointer: fine)").matches;
  if (mayFocus) (main.querySelector("[data-first]") ?? main).focus();
  tell("shown", name);
}

/** Shows what the address names, which may be another profile's. */
async function move() {
  const { profile = state.profile } = address();
  if (!main || profile === state.about.profile) {
    state.profile = profile;
    return show();
  }
  const wasChoosing = document.activeElement.matches("select");
  showing.abort(); // nothing more of the last profile's view is loaded or remembered
  shown.name = "";
  state.profile = profile;
  try {
    await refresh();
  } catch (error) {
    state.profile = state.about.profile; // the one whose notes are still shown
    tell("about");
    show();
    return complain(error);
  }
  if (state.profile !== state.about.profile) return; // another was chosen meanwhile
  fill(document.getElementById("toasts")); // its offer to undo was the other profile's
  show();
  if (wasChoosing) side.querySelector("select").focus(); // the arrow keys go on to the next
}

on("moved", move);
on("locked", () => main && !state.isFramed && locked(""));
on("profile", (profile) => go(address().view, { profile }));
on(
  "changed",
  oneAtATime(async () => {
    await refresh().catch(() => {});
    const { profile, problem } = state.about;
    const isMoving = profile !== state.profile || profile === address().profile;
    if (problem !== shown?.problem || (profile !== shown?.profile && !isMoving)) show();
  }),
);

// Unlike "hashchange", this comes before a view can write its old place into the new address.
addEventListener("popstate", () => (location.hash.startsWith("#ticket=") ? enter() : move()));
addEventListener("focus", () => main && tell("changed"));
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="#"]');
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const { view, profile = state.profile, place } = address(link.hash);
  go(view, { profile, ...place });
});
addEventListener("keydown", (event) => {
  if (!main) return;
  if (event.key === "Escape" && app.classList.contains("drawn")) drawer(false);
  if (event.key === "k" && (event.metaKey || event.ctrlKey)) {
    event.preventDefault();
    if (shown.name !== "search" || main.querySelector(".reading"))
      go("search", { q: address().place.q });
    main.querySelector("input")?.select();
  }
});

document.documentElement.dataset.theme = kept.get("theme");
enter();
