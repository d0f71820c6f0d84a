// Talks to the Obsidian plugin, when that frames the page. Its end is obsidian-plugin/src/chat.ts.

import { address, go } from "./address.js";
import { on, state, tell } from "./api.js";

const ORIGINS = ["app://obsidian.md", "capacitor://localhost", "http://localhost"];

let port, giveKey;

/** Without a key, requests wait for the next, so a restart of the server loses no typing. */
function setKey(key) {
  if (!giveKey) state.hostKey = new Promise((resolve) => (giveKey = resolve));
  if (!key) return;
  giveKey(key);
  giveKey = null;
}

const MESSAGES = {
  key: ({ key }) => setKey(key),
  restore({ place, values }) {
    state.hostValues = values;
    history.replaceState(null, "", place);
    state.profile = address().profile ?? "";
  },
  theme({ scheme, variables }) {
    const { dataset, style } = document.documentElement;
    dataset.theme = scheme;
    for (const [name, value] of Object.entries(variables)) style.setProperty(name, value);
  },
  editor({ editor }) {
    if (JSON.stringify(editor) === JSON.stringify(state.editor ?? null)) return;
    state.editor = editor ?? undefined;
    tell("editor", state.editor ?? {});
  },
  focus() {
    window.focus();
    if (address().view !== "chat") go("chat");
    document.querySelector("main textarea")?.focus();
  },
};

function onGreeting({ data, origin, source, ports }) {
  // In a pop-out window, the plugin writes from the main one, which is not our parent.
  const isHost = source === parent || origin === location.ancestorOrigins?.[0];
  if (port || !isHost || !ORIGINS.includes(origin) || data?.type !== "vaultos") return;
  [port] = ports;
  port.onmessage = ({ data }) => MESSAGES[data.type]?.(data);
  port.postMessage({ type: "ready" });
}

/** The host opens every link that leaves the page: a frame may open neither a note nor a window. */
function onLink(event) {
  const link = event.target.closest?.('a[href]:not([href^="#"])');
  if (!link || event.defaultPrevented || event.button > 1) return;
  event.preventDefault();
  openInHost(link.href, event.ctrlKey || event.metaKey || event.button === 1);
}

function openInHost(url, inNewTab = false) {
  const query = new URLSearchParams(/^obsidian:\/\/open\?(.*)/i.exec(url)?.[1]);
  if (query.get("vault") !== state.about.vault) return port?.postMessage({ type: "link", url });
  port?.postMessage({ type: "note", target: query.get("file") ?? "", inNewTab });
}

/** Has Obsidian save its notes. Returns those that may be private, for the server to check. */
export async function saveInHost() {
  if (!port) return [];
  const { port1, port2 } = new MessageChannel();
  port.postMessage({ type: "save" }, [port2]);
  const { data } = await new Promise((resolve) => (port1.onmessage = resolve));
  port1.close();
  if (data.problem) throw new Error(data.problem);
  return data.notes;
}

function sendPlace() {
  port?.postMessage({ type: "place", place: location.hash, profile: state.about.profile });
}

if (state.isFramed) {
  document.documentElement.dataset.framed = "";
  setKey("");
  addEventListener("message", onGreeting);
  addEventListener("click", onLink);
  addEventListener("auxclick", onLink);
  on("stored", (entry) => port?.postMessage({ type: "store", ...entry }));
  on("shown", sendPlace);
  on("placed", sendPlace);
  on("locked", () => {
    if (giveKey) return; // the host knows, and another key is on its way
    setKey("");
    port.postMessage({ type: "locked" });
  });
}
