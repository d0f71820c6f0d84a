// Opens what vaultos links to.

import { type App, Notice, type PaneType, Platform, type TFile } from "obsidian";

/** `subpath` is a heading or a ^block. */
export async function openNote(app: App, path: string, subpath: string, pane: PaneType | boolean) {
  const { workspace } = app;
  const found = fileAt(app, path) ?? app.metadataCache.getFirstLinkpathDest(path, "");
  if (!found) {
    new Notice(`"${path}" is not in this vault. It may have moved, or not have synced yet.`);
    return;
  }
  // Not `openLinkText`, which ends a name at "#" and creates a note of what is left.
  const eState = subpath ? { subpath: `#${subpath}` } : {};
  await workspace.getLeaf(pane).openFile(found, { active: true, eState });
  if (Platform.isPhone) workspace.rightSplit.collapse();
}

/** Opens `Note#Heading`. A name may hold "#" too, so the longest that is a file counts. */
export function openTarget(app: App, target: string, pane: PaneType | boolean): Promise<void> {
  const parts = target.split("#");
  let count = parts.length;
  while (count > 1 && !fileAt(app, parts.slice(0, count).join("#"))) count--;
  return openNote(app, parts.slice(0, count).join("#"), parts.slice(count).join("#"), pane);
}

function fileAt({ vault }: App, path: string): TFile | null {
  return vault.getFileByPath(`${path}.md`) ?? vault.getFileByPath(path);
}

export function openOutside(url: string): void {
  if (/^(https?:\/\/|mailto:|obsidian:\/\/open\?)/i.test(url)) window.open(url);
}
