// Talks to the server, and holds the little that the browser keeps.

/** Browser storage. Some embedded browsers have none; values then last as long as the page. */
function shelf(name) {
  const held = {};
  return {
    get(key) {
      try {
        return globalThis[name].getItem(`vaultos.${key}`) ?? "";
      } catch {
        return held[key] ?? "";
      }
    },
    set(key, value) {
      held[key] = value;
      try {
        globalThis[name].setItem(`vaultos.${key}`, value);
      } catch {}
    },
  };
}

/** Any local server can frame the page, so a frame uses no storage. Its host holds the values. */
const hostShelf = {
  get: (key) => state.hostValues?.[key] ?? "",
  set(key, value) {
    state.hostValues = { ...state.hostValues, [key]: value };
    tell("stored", { key, value });
  },
};

export const state = { about: {}, isFramed: parent !== window }; // by Obsidian: see host.js
export const kept = state.isFramed ? hostShelf : shelf("localStorage");
export const tab = state.isFramed ? hostShelf : shelf("sessionStorage");
state.profile = tab.get("profile") || kept.get("profile");

/** What one part of the page tells the others. */
export const tell = (name, detail) => dispatchEvent(new CustomEvent(`vaultos:${name}`, { detail }));
export const on = (name, work, signal) =>
  addEventListener(`vaultos:${name}`, (event) => work(event.detail), { signal });

export async function request(path, { query, headers, ...options } = {}) {
  const key = state.isFramed ? await state.hostKey : tab.get("key") || kept.get("key");
  const authorization = `Bearer ${key}`;
  const address = `api/${path}?${new URLSearchParams({ profile: state.profile, ...query })}`;
  let response;
  try {
    response = await fetch(address, { ...options, headers: { authorization, ...headers } });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error(
      "vaultos does not answer. Is `vaultos open`, or `vaultos serve`, still running?",
    );
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (error?.code === "invalid_api_key") tell("locked");
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, code: error?.code });
}

export const get = async (path, query, signal) => (await request(path, { query, signal })).json();

export const send = (path, body = {}, signal) =>
  request(path, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "content-type": "application/json" },
    signal,
  });

export const post = async (path, body, signal) => (await send(path, body, signal)).json();

export async function* lines(path, query, signal) {
  const reader = (await request(path, { query, signal })).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const parts = (rest + chunk.value).split("\n");
    rest = parts.pop();
    for (const part of parts) yield JSON.parse(part);
  }
}
