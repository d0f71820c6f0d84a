// Builds elements. Text only ever becomes a text node: nothing here parses HTML.

const ICONS = {
  today: "M4 18h16M7 18a5 5 0 0 1 10 0M12 6v3M5 10l2 2M19 10l-2 2",
  chat: "M5 5h14a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-8l-4 4v-4H5a1 1 0 0 1-1-1V6a1 1 0 0 1 1-1z",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4 4",
  proposals: "M4 13l3-8h10l3 8v6H4zM4 13h5l1 2h4l1-2h5",
  history: "M4.5 10A8 8 0 1 1 5 15.5M4 5v5h5M12 8v4.5l3 1.5",
  jobs: "M5 6h14v14H5zM5 11h14M9 4v4M15 4v4",
  memory: "M7 4h10v16l-5-4-5 4z",
  spend: "M6 19v-6M12 19V5M18 19v-9",
  setup:
    "M4 8h8M16 8h4M4 16h4M12 16h8M14 6a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM10 14a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  plus: "M12 5v14M5 12h14",
  close: "M7 7l10 10M17 7L7 17",
  image: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01",
  menu: "M4 8h16M4 16h11",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8z",
  mic: "M9 7a3 3 0 0 1 6 0v4a3 3 0 0 1-6 0zM6 11a6 6 0 0 0 12 0M12 17v3",
  sound: "M4 10v4h3l5 4V6l-5 4zM15.5 9.5a3.5 3.5 0 0 1 0 5M18 7a7 7 0 0 1 0 10",
  copy: "M9 9h10v11H9zM6 15H5V4h10v2",
  note: "M6 4h8l4 4v12H6zM14 4v4h4",
  quote: "M5 5v14M10 8h9M10 12h9M10 16h5",
  out: "M8 16l9-9M9 7h8v8",
  back: "M14 6l-6 6 6 6",
  more: "M10 7l5 5-5 5",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 4v16M12 9l4-3M12 14l7-5M12 19l8-6",
  lock: "M6 11h12v9H6zM9 11V8a3 3 0 0 1 6 0v3",
};

/** h("a.quiet", { href, onclick }, "text", child): false and null are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (attributes?.constructor !== Object) [attributes, children] = [{}, [attributes, children]];
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function iconButton(name, label, onclick) {
  return h(
    "button.icon",
    { type: "button", "aria-label": label, title: label, onclick },
    icon(name),
  );
}

/** A button that takes no second press while it works, and tells of a failure. */
export function action(name, label, work) {
  const button = h(name, { type: "button" }, label);
  button.addEventListener("click", async (event) => {
    // A double click must not reach the button that has moved into this one's place.
    if (button.ariaDisabled || event.detail > 1) return;
    button.ariaDisabled = "true";
    await work().catch(complain);
    button.ariaDisabled = null;
  });
  return button;
}

export function toast(text, { kind = "", offer = null } = {}) {
  const element = h("div.toast", { class: kind }, h("span", text), offer);
  element.append(h("button.quiet", { onclick: () => element.remove() }, "Close"));
  offer?.addEventListener("click", () => element.remove());
  fill(document.getElementById("toasts"), element);
  if (!kind) setTimeout(() => element.remove(), offer ? 12000 : 5000);
}

export function complain(error) {
  if (error.name !== "AbortError") toast(withCode(error.message), { kind: "bad" });
}

export function empty(title, ...text) {
  return h("div.empty", h("h2", title), h("p", text));
}

export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry }, "Try again");
  return h(
    "div.empty",
    { role: "alert" },
    h("h2", "That did not work"),
    h("p", withCode(error.message)),
    again,
  );
}

/** vaultos's own messages put commands between backticks. */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));
}

export function plural(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

export function day(date) {
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString(undefined, { day: "numeric", month: "short", year });
}

export function dayName(date) {
  const days = Math.round((new Date(date).setHours(12) - new Date().setHours(12)) / 864e5);
  return { "-1": "Yesterday", 0: "Today", 1: "Tomorrow" }[days] ?? day(date);
}

export function when(iso) {
  const date = new Date(iso);
  if (isNaN(date)) return iso;
  return `${dayName(date)}, ${date.toLocaleTimeString(undefined, { timeStyle: "short" })}`;
}

/** Calls `work(signal)` once typing pauses, and aborts the call before it. */
export function latest(work, pause = 120) {
  let timer, running;
  return () => {
    clearTimeout(timer);
    running?.abort();
    const { signal } = (running = new AbortController());
    timer = setTimeout(() => work(signal), pause);
  };
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Calls that come while `work` runs share one more run, after it. */
export function oneAtATime(work) {
  let [running, waiting] = [Promise.resolve(), null];
  const start = () => {
    waiting = null;
    return (running = work());
  };
  return () => (waiting ??= running.then(start, start));
}
