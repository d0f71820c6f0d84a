// A conversation. The server holds it; this draws the items that change.

import { go, href, remember } from "../address.js";
import { lines, on, post, state, tab, tell } from "../api.js";
import { complain, fill, h, oneAtATime, pause, toast, withCode } from "../dom.js";
import { saveInHost } from "../host.js";
import { keepingFocus, untilReleased } from "../redraw.js";
import { splitName } from "../sidebar.js";
import { hush } from "../voice.js";
import { composer } from "./composer.js";
import { drawItem } from "./items.js";

export function chat(signal, wanted) {
  const { profile } = state;
  let place = placeOf(wanted, profile); // its id and its transcript
  let now = {}; // the latest update
  let opening = null;
  let wantsVoice = false;
  const drawn = new Map(); // by id: the element, and the JSON that it shows
  const log = h("div.log", { role: "log", "aria-label": "Conversation" });
  const [title, welcome, pulse] = [
    h("h1"),
    h("div.welcome"),
    h("div.pulse", { hidden: true }, "Working"),
  ];
  const unset = h("p.notice.unset", { hidden: true }, setUpLink(), " for written answers.");
  const scroll = h("div.scroll", h("div.column", title, welcome, log, pulse, unset));
  const end = following(scroll, signal);

  async function chatPath() {
    if (!place.id) {
      opening ??= post("chats", { session: place.session ?? "" }).finally(() => (opening = null));
      place = { ...place, ...(await opening) };
    }
    return `chats/${place.id}`;
  }

  async function act(verb, body) {
    // A message or an answer sets the model to work, on the notes as they are saved.
    if (verb === "send" || verb === "reply") body = { ...body, open_notes: await saveInHost() };
    const path = await chatPath();
    return post(`${path}/${verb}`, body).catch(async (error) => {
      if (error.status !== 404 || verb !== "send") throw error;
      if (path === `chats/${place.id}`) place = { session: place.session }; // the server restarted
      return post(`${await chatPath()}/${verb}`, body);
    });
  }

  const box = composer({ signal, send, stop });

  async function send(message, isSpoken) {
    wantsVoice = isSpoken && !state.about.speech.say;
    if (isSpoken && !wantsVoice) toast(withCode(state.about.speech.say));
    hush();
    end.resume();
    await act("send", message);
  }

  function stop() {
    wantsVoice = false;
    hush();
    act("stop").catch(complain);
  }

  /** An item that has not changed keeps its element. */
  function draw({ version, place: at, ...item }) {
    const [old, json] = [drawn.get(item.id), JSON.stringify(item)];
    const element = old?.json === json ? old.element : drawItem(item, act);
    element.dataset.key = item.id;
    if (old && old.element !== element) old.element.remove();
    if (log.children[at] !== element) log.insertBefore(element, log.children[at] ?? null);
    drawn.set(item.id, { element, json });
  }

  function drawAll({ whole, items }) {
    if (whole) forgetAllBut(items);
    items.forEach(draw);
    // A thought is known by its place among them, since its words and its item's id may change.
    for (const [at, summary] of log.querySelectorAll(".step > summary").entries())
      summary.dataset.focus = `thought ${at}`;
  }

  function forgetAllBut(items) {
    const kept = new Set(items.map(({ id }) => id));
    for (const [id, { element }] of drawn) {
      if (kept.has(id)) continue;
      element.remove();
      drawn.delete(id);
    }
  }

  function apply(update) {
    const before = now;
    now = update;
    place.session = now.session;
    tab.set(`chat.${now.profile}`, JSON.stringify(place));
    if (now.profile !== profile) {
      tab.set(`chat.${profile}`, ""); // /profile moved the conversation to another profile
      return tell("profile", now.profile);
    }
    if (now.session !== before.session || now.chat !== before.chat) {
      const address = now.session ? { session: now.session } : { new: now.chat };
      // After /new or /resume, Back leads to the conversation that was left.
      if (before.session && now.chat === before.chat) return go("chat", address);
      remember(address);
    }
    const unsent = update.items.filter((item) => item.unsent && !drawn.has(item.id));
    keepingFocus(log, () => drawAll(update), box.focus);
    if (now.chat === before.chat) for (const item of unsent) box.giveBack(item.unsent);
    for (const item of update.items) {
      if (item.kind === "end" && wantsVoice && (!update.whole || item === update.items.at(-1))) {
        wantsVoice = false;
        drawn.get(item.id).element.querySelector(".speak")?.click();
      }
    }
    const isAsking = !!log.querySelector(".asking.open");
    const asking = log.querySelector(".question.open") ? "question" : isAsking && "approval";
    log.ariaBusy = String(now.working && !isAsking);
    pulse.hidden = !now.working || isAsking || !!log.querySelector(".streaming, .running");
    title.textContent = splitName(now.name).title;
    const greets = JSON.stringify([!drawn.size, !now.model, state.about.description]);
    if (greets !== welcome.dataset.shown) fill(welcome, !drawn.size && greeting(now));
    welcome.dataset.shown = greets;
    unset.hidden = !drawn.size || now.model !== "";
    box.update({ ...now, asking });
    end.follow();
    tell("session", now.session);
    if (before.session !== now.session || before.working !== now.working) tell("changed");
  }

  // A browser allows few connections to one host, so a tab that is out of sight gives up its own.
  let connection;
  document.addEventListener(
    "visibilitychange",
    () => document.hidden && !now.working && connection?.abort(),
    { signal },
  );
  signal.addEventListener("abort", () => connection?.abort());

  async function watch() {
    let shown = {}; // the last update that was drawn to its end
    for (let failures = 0; !signal.aborted; await pause(Math.min(failures * 700, 5000) + 50)) {
      if (document.hidden && connection && !now.working) continue;
      connection = new AbortController();
      try {
        const path = await chatPath();
        const query = shown.chat === place.id ? { since: shown.version } : {};
        for await (const update of lines(path, query, connection.signal)) {
          await untilReleased(log);
          if (signal.aborted) return;
          if (update.problem) throw new Error(update.problem);
          apply(update);
          shown = update;
          box.trouble("");
          failures = 0;
        }
      } catch (error) {
        if (error.name === "AbortError") continue;
        if (error.status === 404 && place.id) place = { session: place.session };
        else if (error.status === 404 && place.session) {
          complain(error);
          place = {};
        } else if (++failures > 1) box.trouble(error.message);
      }
    }
  }

  // An undo, a new model or a turn in the terminal is no event of this conversation.
  const refresh = oneAtATime(async () => place.id && act("refresh").catch(() => {}));
  on("changed", refresh, signal);
  watch();
  return h("div.chat", scroll, box.element);
}

/** `new` is "1", or the id of a conversation that has no transcript yet, as after /model. */
function placeOf({ session, new: id }, profile) {
  if (session) return { session };
  if (id) return id === "1" ? {} : { id };
  return JSON.parse(tab.get(`chat.${profile}`) || "{}");
}

/** Keeps the end in sight as text arrives or a keyboard opens, until the person scrolls up. */
function following(scroll, signal) {
  let isFollowing = true;
  let top = 0;
  function follow() {
    if (isFollowing) scroll.scrollTop = scroll.scrollHeight;
    top = scroll.scrollTop;
  }
  scroll.addEventListener("scroll", () => {
    if (scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 20) isFollowing = true;
    else if (scroll.scrollTop < top) isFollowing = false;
    top = scroll.scrollTop;
  });
  const observer = new ResizeObserver(follow);
  observer.observe(scroll);
  signal.addEventListener("abort", () => observer.disconnect());
  return { follow, resume: () => (isFollowing = true) };
}

const setUpLink = () => h("a", { href: href("setup") }, "Choose a model");

function greeting({ model }) {
  const hour = new Date().getHours();
  const hello = `Good ${hour < 4 || hour > 17 ? "evening" : hour < 12 ? "morning" : "afternoon"}.`;
  const advice = "Until one is, a question gets the passages that match it best. ";
  return [
    h("h2", hello),
    h("p", state.about.description),
    !model && h("div.hint", h("strong", "No model is set. "), advice, setUpLink(), "."),
  ];
}
