// vaultos reads files, and Obsidian saves one only two seconds after the typing.

import { type App, MarkdownView } from "obsidian";
import { messageOf } from "./dom";

/** Saves every open note that has changes, such as a `private` that was just typed. */
export async function saveNotes(app: App): Promise<void> {
  for (const view of openViews(app)) {
    try {
      await view.save();
    } catch (error) {
      const name = view.file?.basename ?? "a note";
      throw new Error(`Obsidian could not save ${name}, so nothing was sent. ${messageOf(error)}`);
    }
  }
}

/**
 * The open notes that may be private, for vaultos to compare with its files. Saving is not enough:
 * a gateway has another copy, and `save` does not wait if an earlier one is still writing.
 */
export function maybePrivate(app: App): { path: string; text: string }[] {
  return openViews(app)
    .map((view) => ({ path: view.file?.path ?? "", text: withoutBody(view.getViewData()) }))
    .filter(({ text }) => /^\s*---/.test(text) && /private/i.test(text));
}

/** A body need not leave the device, unless a template left a second block of properties in it. */
function withoutBody(text: string): string {
  const block = /^\s*---[^]*?\n---[ \t]*\r?\n/.exec(text)?.[0] ?? text;
  return /^\s*---/.test(text.slice(block.length)) ? text : block;
}

function openViews({ workspace }: App): MarkdownView[] {
  const views = workspace.getLeavesOfType("markdown").map(({ view }) => view);
  return views.filter((view) => view instanceof MarkdownView); // a deferred one has no editor
}
