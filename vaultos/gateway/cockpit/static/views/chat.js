// A conversation. The server holds it; this draws the items that change.

import { remember } from "../address.js";
import { lines, post, state, tab, tell } from "../api.js";
import { complain, fill, h, pause, toast, withCode } from "../dom.js";
import { splitName } from "../sidebar.js";
import { hush } from "../voice.js";
import { composer } from "./composer.js";
import { drawItem } from "./items.js";

export function chat(signal, wanted) {
  const { profile } = state;
  let place =
    wanted.new || wanted.session
      ? { session: wanted.session }
      : JSON.parse(tab.get(`chat.${profile}`) || "{}"); // its id and its transcript
  let now = {}; // the latest update
  let opening = null;
  let wantsVoice = false;
  const drawn = new Map();
  const log = h("div.log", { role: "log", "aria-label": "Conversation" });
  const [title, welcome, pulse] = [
    h("h1"),
    h("div.welcome"),
    h("div.pulse", { hidden: true }, "Working"),
  ];
  const scroll = h("div.scroll", h("div.column", title, welcome, log, pulse));
  const end = following(scroll, signal);

  async function chatPath() {
    if (!place.id) {
      opening ??= post("chats", { session: place.session ?? "" }).finally(() => (opening = null));
      place = { ...place, ...(await opening) };
    }
    return `chats/${place.id}`;
  }

  const act = async (verb, body) => post(`${await chatPath()}/${verb}`, body);
  const box = composer({ signal, send, stop });

  async function send(text, isSpoken, images) {
    wantsVoice = isSpoken && !state.about.speech.say;
    if (isSpoken && !wantsVoice) toast(withCode(state.about.speech.say));
    hush();
    end.resume();
    await act("send", { text, images });
  }

  function stop() {
    wantsVoice = false;
    hush();
    act("stop").catch(complain);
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
    if (now.session !== before.session) remember({ session: now.session });
    if (update.whole) {
      drawn.clear();
      fill(log);
    }
    for (const item of update.items) {
      const [old, element] = [drawn.get(item.id), drawItem(item, act)];
      if (old?.open) element.open = true;
      if (old?.contains(document.activeElement)) box.focus();
      if (old) old.replaceWith(element);
      else log.append(element);
      drawn.set(item.id, element);
      if (item.kind === "end" && wantsVoice && (!update.whole || item === update.items.at(-1))) {
        wantsVoice = false;
        element.querySelector(".speak")?.click();
      }
    }
    const isAsking = !!log.querySelector(".asking.open");
    log.ariaBusy = String(now.working && !isAsking);
    pulse.hidden = !now.working || isAsking || !!log.querySelector(".streaming, .running");
    title.textContent = splitName(now.name).title;
    fill(welcome, !drawn.size && greeting(now));
    box.update({ ...now, isAsking: !!log.querySelector(".question.open") });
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
    for (let failures = 0; !signal.aborted; await pause(Math.min(failures * 700, 5000) + 50)) {
      if (document.hidden && connection && !now.working) continue;
      connection = new AbortController();
      try {
        for await (const update of lines(await chatPath(), connection.signal)) {
          if (signal.aborted) return;
          if (update.problem) throw new Error(update.problem);
          // A new connection resends every item. Skip the unchanged, so that they stay unfolded.
          if (update.whole && update.reset_at === now.reset_at && update.chat === now.chat) {
            update.whole = false;
            update.items = update.items.filter((item) => item.version > now.version);
          }
          apply(update);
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

  watch();
  return h("div.chat", scroll, box.element);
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

function greeting({ model }) {
  const hour = new Date().getHours();
  const hello = `Good ${hour < 4 || hour > 17 ? "evening" : hour < 12 ? "morning" : "afternoon"}.`;
  const advice =
    "Until one is, a question gets the passages that match it best. Run `vaultos init` in a terminal to choose a model, or send `/model provider/id` here.";
  return [
    h("h2", hello),
    h("p", state.about.description),
    !model && h("div.hint", h("strong", "No model is set. "), withCode(advice)),
  ];
}
