// The pane of notes that are like the open one.

import { debounce, ItemView, Keymap, type WorkspaceLeaf } from "obsidian";
import { showError, withCode } from "./dom";
import { openNote } from "./links";
import { type NoteLink, type Server, ServerError } from "./server";

export const RELATED = "vaultos-related";

interface Related {
  related: NoteLink[];
  warnings: string[]; // such as that the index is not yet whole
}

export class RelatedView extends ItemView {
  navigation = false;
  private attempt = 0;
  private path = "";
  private shown = "";

  constructor(
    leaf: WorkspaceLeaf,
    private server: Server,
  ) {
    super(leaf);
  }

  getViewType(): string {
    return RELATED;
  }

  getDisplayText(): string {
    return "Related notes";
  }

  getIcon(): string {
    return "waypoints";
  }

  protected async onOpen(): Promise<void> {
    const { metadataCache, vault, workspace } = this.app;
    const refresh = () => void this.refresh();
    const soon = debounce(refresh, 3000, true); // the index follows a save
    this.register(() => soon.cancel());
    this.contentEl.addClass("vaultos-related");
    this.registerEvent(workspace.on("file-open", refresh));
    this.registerEvent(vault.on("rename", soon));
    this.registerEvent(vault.on("delete", soon));
    this.registerEvent(metadataCache.on("changed", (file) => file.path === this.path && soon()));
    this.registerEvent(this.server.events.on("change", refresh));
    this.registerEvent(this.server.events.on("profile", refresh));
    workspace.onLayoutReady(refresh);
  }

  private async refresh(): Promise<void> {
    const [attempt, file] = [++this.attempt, this.app.workspace.getActiveFile()];
    if (!file) this.say("Open a note to see others like it.");
    else if (file.path !== this.path) this.say(`Looking for notes like ${file.basename}…`);
    this.path = file?.path ?? "";
    if (!file) return;
    try {
      const found = await this.server.get<Related>("related", { path: file.path });
      if (attempt === this.attempt) this.draw(file.basename, found);
    } catch (error) {
      if (attempt !== this.attempt) return;
      this.shown = "";
      if (error instanceof ServerError && error.code === "not_found") {
        const { profile } = this.server;
        this.say(`This note is private, outside the scope of ${profile}, or not yet synced.`);
        return;
      }
      showError(this.contentEl, error, () => {
        this.server.retry();
        void this.refresh();
      });
    }
  }

  private say(text: string): void {
    this.shown = "";
    this.contentEl.empty();
    this.contentEl.createEl("p", { text });
  }

  private draw(title: string, { related: notes, warnings }: Related): void {
    const shown = JSON.stringify([title, notes, warnings]);
    if (shown === this.shown) return; // or the focus would be lost
    this.say(notes.length ? `Like ${title}` : `No unlinked note is like ${title}.`);
    this.shown = shown;
    for (const { path, title } of notes) {
      const link = this.contentEl.createEl("a", { href: "#", text: title });
      link.createEl("small", { text: path.split("/").slice(0, -1).join("/") });
      link.addEventListener("click", (event) => {
        event.preventDefault();
        void openNote(this.app, path, "", Keymap.isModEvent(event));
      });
    }
    for (const warning of warnings) this.contentEl.createEl("p").append(withCode(warning));
  }
}
