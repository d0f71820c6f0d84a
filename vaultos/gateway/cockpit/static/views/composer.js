// The box for a message, with its suggestions, attachments, microphone and stop button.

import { on, state, tab, tell } from "../api.js";
import { complain, fill, h, iconButton, withCode } from "../dom.js";
import { microphone } from "../voice.js";
import { editorChips } from "./editor.js";
import { pictures } from "./pictures.js";
import { suggestions } from "./suggestions.js";

const PLACEHOLDERS = { question: "Your answer", approval: "Type yes or no" };

export function composer({ send, stop, signal }) {
  let now = {};
  let commands = []; // each is a name, an argument and a description
  let listening = "";
  const draft = `draft.${state.profile}`;
  const input = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    dir: "auto",
    "data-first": true,
  });
  const menu = suggestions(
    input,
    () => commands,
    () => setText(input.value),
  );
  const [status, trouble] = [
    h("span.status", { role: "status" }),
    h("p.hint.bad", { role: "alert" }),
  ];
  // Stop never takes Send's place, where the second half of a double click would land.
  const [start, halt] = [iconButton("send", "Send", submit), iconButton("stop", "Stop", stop)];
  start.classList.add("primary");
  const editor = editorChips(signal, () => focus());
  const attached = pictures(() => {
    paint();
    focus();
  });
  const focus = () => matchMedia("(pointer: fine)").matches && input.focus();

  function paint() {
    const isEmpty = !input.value.trim() && !attached.count();
    if (!now.working && document.activeElement === halt) input.focus();
    halt.hidden = !now.working;
    start.disabled = isEmpty;
    input.placeholder =
      PLACEHOLDERS[now.asking] ?? (now.working ? "Add to what you asked" : "Ask, or type / or @");
    status.textContent = listening || (now.model === "" ? "No model" : (now.model ?? ""));
    status.classList.toggle("live", !!listening);
  }

  function setText(text) {
    if (input.value !== text) input.value = text;
    tab.set(draft, text);
    input.style.height = "auto";
    if (input.isConnected) input.style.height = `${input.scrollHeight}px`;
    menu.update();
    paint();
  }

  /** What could not be sent goes back into the box. */
  function giveBack(text) {
    setText([text, tab.get(draft)].filter(Boolean).join("\n"));
    tell("draft"); // another view of the chat may have been opened meanwhile
  }

  async function deliver(text, isSpoken) {
    const images = attached.take();
    paint();
    const urls = images.map(({ url }) => url);
    const open = editor.current();
    const keepsSelection = now.asking || text.startsWith("/"); // these may not take it along
    try {
      await send({ text, images: urls, editor: open }, isSpoken);
      if (open && !keepsSelection) editor.sent(open);
    } catch (error) {
      attached.hold(...images);
      giveBack(text);
      complain(error);
    }
  }

  function submit() {
    const text = input.value.trim();
    if (!text && !attached.count()) return;
    setText("");
    input.focus();
    document.querySelector(".toast.bad")?.remove(); // it was about the last try
    deliver(text, false);
  }

  input.addEventListener("input", () => setText(input.value));
  input.addEventListener("paste", (event) => {
    // A spreadsheet's cells come as text and as a picture of it.
    if (!event.clipboardData.getData("text/plain")) attached.add([...event.clipboardData.files]);
  });
  for (const name of ["dragover", "drop"]) {
    const work = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault(); // or the browser leaves the page for the file
      if (name === "drop") attached.add([...event.dataTransfer.files]);
    };
    addEventListener(name, work, { signal });
  }
  input.addEventListener("keydown", (event) => {
    if (event.isComposing || event.keyCode === 229) return;
    const isEnter = event.key === "Enter" && !event.shiftKey;
    const sends = isEnter && !matchMedia("(pointer: coarse)").matches;
    if (menu.press(event, () => sends && submit())) event.preventDefault();
    else if (sends) {
      event.preventDefault();
      submit();
    } else if (event.key === "Escape" && !listening) stop();
  });
  on(
    "draft",
    () => {
      setText(tab.get(draft));
      input.focus();
    },
    signal,
  );

  const mic = microphone({
    signal,
    heard: (text) => deliver(text, true),
    status(text) {
      listening = text;
      paint();
    },
  });
  setText(tab.get(draft));
  requestAnimationFrame(() => setText(input.value));
  return {
    element: h(
      "div.composer",
      trouble,
      h(
        "div.box",
        menu.element,
        editor.element,
        attached.tray,
        input,
        h("div.row", status, halt, attached.button, mic, start),
      ),
    ),
    focus,
    giveBack,
    trouble: (text) => fill(trouble, withCode(text)),
    update(next) {
      [now, commands] = [next, next.commands ?? commands];
      paint();
    },
  };
}
