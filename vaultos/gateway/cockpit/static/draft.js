// What has been typed and not yet saved. It outlasts a change of view, and a reload.

import { state, tab } from "./api.js";

/** The open profile's draft of that name. `get()` gives null if there is none. */
export function draftOf(name) {
  const key = `draft.${JSON.stringify([state.about.vault, state.profile, name])}`;
  return {
    get: () => JSON.parse(tab.get(key) || "null"),
    set: (value) => tab.set(key, value ? JSON.stringify(value) : ""),
  };
}
