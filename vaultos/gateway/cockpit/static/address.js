// The address says what is shown, as `#view?name=value`, so that Back and a reload return to it.

import { state, tell } from "./api.js";

/** The view that an address names, its profile, and the place in it. */
export function address(hash = location.hash) {
  const [, view, query] = /^#?([^?]*)\??(.*)$/.exec(hash);
  const { profile, ...place } = Object.fromEntries(new URLSearchParams(query));
  return { view, profile, place };
}

export function href(view, place = {}) {
  const values = Object.entries({ profile: state.profile, ...place });
  return `#${view}?${new URLSearchParams(values.filter(([, value]) => value))}`;
}

/** Shows a view, as a new step in the browser's history. */
export function go(view, place) {
  const next = href(view, place);
  // A frame shares its history with the app around it.
  if (next === location.hash || state.isFramed) history.replaceState(null, "", next);
  else history.pushState(null, "", next);
  tell("moved");
}

/** Records where the open view now is. `extra`, such as a scroll position, is `history.state`. */
export function remember(place, extra = null) {
  try {
    history.replaceState(extra, "", href(address().view, place));
  } catch {} // Safari and Firefox refuse a long burst, as from a held arrow key
  tell("placed");
}
