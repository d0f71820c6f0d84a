// Tells "changed" when the vault or the device's state has. A tab out of sight asks nothing.

import { get, tell } from "./api.js";
import { pause } from "./dom.js";

const POLL_MS = 1000;

/** `seen` is the revision from before anything was loaded, so that no change falls between. */
export async function follow(seen, signal) {
  while (!signal.aborted) {
    await pause(POLL_MS);
    if (document.hidden) continue;
    const { revision } = await get("revision", {}, signal).catch(() => ({}));
    const hasChanged = revision && revision !== seen;
    seen = revision;
    if (!hasChanged) continue;
    tell("changed");
    await pause(POLL_MS); // each change costs several requests, and a reply makes many changes
  }
}
