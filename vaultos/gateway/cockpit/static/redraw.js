// Redraws that leave alone what the person is using: the focus, open folds and a press under way.

import { fill, pause } from "./dom.js";

// `:active` alone will not do: on a busy phone, Chromium leaves it on what was last tapped.
let isDown = false;
for (const name of ["pointerdown", "keydown"]) addEventListener(name, () => (isDown = true), true);
for (const name of ["pointerup", "pointercancel", "keyup"])
  addEventListener(name, () => (isDown = false), true);

/** Waits until nothing in an element is pressed. A control replaced in mid-press gets no click. */
export async function untilReleased(element) {
  while (isDown && element.querySelector(":active")) await pause(50);
}

/**
 * Runs `change`, which replaces parts of an element. Open folds stay open, and the focus stays on
 * its control. If that control is gone, `fallback` is called to take the focus.
 */
export function keepingFocus(element, change, fallback) {
  const folds = () => [...element.querySelectorAll("details")];
  const wasOpen = new Map(folds().map((each) => [identity(each.firstChild), each.open]));
  const { activeElement } = document;
  const focused = element.contains(activeElement) && activeElement !== element;
  const wanted = focused && identity(activeElement);
  change();
  for (const each of folds()) each.open = wasOpen.get(identity(each.firstChild)) ?? each.open;
  if (!focused || document.activeElement === activeElement) return;
  const controls = [...element.querySelectorAll(activeElement.tagName)];
  const same = activeElement.isConnected
    ? [activeElement]
    : controls.filter((each) => identity(each) === wanted);
  if (same.length === 1) same[0].focus({ preventScroll: true });
  else fallback();
}

/** Replaces an element's content. Give a function if making it moves a field out of the old one. */
export function refill(element, content) {
  keepingFocus(
    element,
    () => fill(element, typeof content === "function" ? content() : content),
    () => element.closest("main")?.focus({ preventScroll: true }),
  );
}

/** What tells a control from the others: its `data-focus`, or its words and its row's `data-key`. */
const identity = (control) =>
  control.dataset.focus ??
  `${control.closest("[data-key]")?.dataset.key} ${control.ariaLabel ?? control.textContent}`;
