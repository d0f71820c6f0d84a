// The chips for Obsidian's open note and its selection, which go with a message.

import { on, state, tab } from "../api.js";
import { fill, h, icon, iconButton } from "../dom.js";

const titleOf = (path) => path.split("/").at(-1).replace(/\.md$/, "");

export function editorChips(signal, removed) {
  const element = h("div.attached");
  // A note that was removed, or a selection that was removed or sent, stays off until it changes.
  const off = JSON.parse(tab.get("editor.off") || "{}");

  function current() {
    const { path, selection } = state.editor ?? {};
    if (!path || path === off.path) return undefined;
    const isOn = selection?.trim() && selection !== off.selection;
    return { path, selection: isOn ? selection : "" };
  }

  function chip(part, symbol, text, label) {
    const remove = iconButton("close", `Remove ${label}`, () => {
      draw({ [part]: state.editor[part] });
      removed();
    });
    return h("span.chip", { title: text.slice(0, 300) }, icon(symbol), h("span", text), remove);
  }

  function draw(more = {}) {
    Object.assign(off, more);
    for (const part of state.editor ? ["path", "selection"] : [])
      if (off[part] !== state.editor[part]) delete off[part];
    tab.set("editor.off", JSON.stringify({ path: off.path })); // no note's text is stored
    const { path, selection } = current() ?? {};
    fill(
      element,
      path && chip("path", "note", titleOf(path), "the open note"),
      selection && chip("selection", "quote", selection.trim().slice(0, 300), "the selection"),
    );
  }

  on("editor", () => draw(), signal);
  draw();
  return { element, current, sent: ({ selection }) => selection && draw({ selection }) };
}
