// Opens what vaultos links to.

import { type App, Notice, type PaneType, Platform } from "obsidian";

/** `subpath` is a heading or a ^block. */
export async function openNote(app: App, path: string, subpath: string, pane: PaneType | boolean) {
  const { vault, workspace } = app;
  const file = vault.getFileByPath(`${path}.md`) ?? vault.getFileByPath(path);
  const found = file ?? app.metadataCache.getFirstLinkpathDest(path, "");
  if (!found) {
    new Notice(`"${path}" is not in this vault. It may have moved, or not have synced yet.`);
    return;
  }
  // Not `openLinkText`, which ends a name at "#" and creates a note of what is left.
  const eState = subpath ? { subpath: `#${subpath}` } : {};
  await workspace.getLeaf(pane).openFile(found, { active: true, eState });
  if (Platform.isPhone) workspace.rightSplit.collapse();
}

export function openOutside(url: string): void {
  if (/^(https?:\/\/|mailto:|obsidian:\/\/open\?)/i.test(url)) window.open(url);
}
