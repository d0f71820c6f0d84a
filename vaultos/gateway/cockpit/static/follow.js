// Tells "changed" when the vault or the device's state has. A tab out of sight asks nothing.

import { get, tell } from "./api.js";
import { pause } from "./dom.js";

const POLL_MS = 1000;
const LONGEST_REST_MS = 10000;

/** `seen` is the revision from before anything was loaded, so that no change falls between. */
export async function follow(seen, signal) {
  let rest = POLL_MS;
  while (!signal.aborted) {
    await pause(POLL_MS);
    if (document.hidden) continue;
    const { revision } = await get("revision", {}, signal).catch(() => ({}));
    const hasChanged = revision && revision !== seen;
    seen = revision;
    if (!hasChanged || document.hasFocus()) rest = POLL_MS;
    if (!hasChanged) continue;
    tell("changed");
    // A view may read the whole vault at each change, and Obsidian saves every two seconds while
    // someone types. So the rest grows while changes keep coming and the person is elsewhere.
    await pause(rest);
    rest = Math.min(rest * 2, LONGEST_REST_MS);
  }
}
