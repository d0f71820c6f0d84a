// The plugin's entry: its views, commands and settings. vaultos starts when one first needs it.

import { type Editor, type MarkdownFileInfo, MarkdownView, Plugin } from "obsidian";
import { CaptureModal } from "./capture";
import { CHAT, ChatView } from "./chat";
import { OpenNote } from "./open-note";
import { RELATED, RelatedView } from "./related";
import { RewriteCard } from "./rewrite";
import { SearchModal } from "./search";
import { Server } from "./server";
import { SettingsTab } from "./settings";
import { TrackedSelection, trackingExtension } from "./tracking";

export default class VaultosPlugin extends Plugin {
  private server!: Server;
  private card: RewriteCard | null = null;

  onload(): void {
    const server = (this.server = this.addChild(new Server(this.app)));
    const openNote = this.addChild(new OpenNote(this.app));
    this.registerEditorExtension([trackingExtension, openNote.extension]);
    this.registerView(CHAT, (leaf) => new ChatView(leaf, server, openNote));
    this.registerView(RELATED, (leaf) => new RelatedView(leaf, server));
    this.addSettingTab(new SettingsTab(this, server));
    this.addRibbonIcon("message-square", "Chat with vaultos", () => this.openChat());
    this.addCommands();
    this.addRewriting();
  }

  onunload(): void {
    this.card?.close();
  }

  private addCommands(): void {
    const add = (id: string, name: string, icon: string, work: () => unknown) => {
      const callback = () => {
        this.server.retry();
        work();
      };
      this.addCommand({ id, name, icon, callback });
    };
    add("open-chat", "Open chat", "message-square", () => this.openChat());
    add("show-related", "Show related notes", "waypoints", () => this.reveal(RELATED));
    add("search", "Search by meaning", "search", () =>
      new SearchModal(this.app, this.server).open(),
    );
    add("capture", "Capture", "inbox", () => new CaptureModal(this.app, this.server).open());
  }

  private addRewriting(): void {
    const [name, icon] = ["Rewrite the selection", "wand"];
    this.addCommand({
      id: "rewrite",
      name,
      icon,
      editorCheckCallback: (checking, editor, info) => {
        const isPossible = canRewrite(editor, info) || !!this.card?.isOpen;
        if (isPossible && !checking) this.rewrite(editor, info);
        return isPossible;
      },
    });
    this.registerEvent(
      this.app.workspace.on("editor-menu", (menu, editor, info) => {
        if (!canRewrite(editor, info)) return;
        menu.addItem((item) =>
          item
            .setTitle(name)
            .setIcon(icon)
            .onClick(() => this.rewrite(editor, info)),
        );
      }),
    );
  }

  /** Opens a card for the selection. One that holds any work is returned to, and never dropped. */
  private rewrite(editor: Editor, info: MarkdownFileInfo): void {
    if (this.card?.isOpen && (this.card.hasWork || !canRewrite(editor, info))) {
      this.card.focus();
      return;
    }
    this.card?.close();
    const selection = TrackedSelection.of(editor, info);
    this.card = selection && new RewriteCard(this.app, this.server, selection);
  }

  private async openChat(): Promise<void> {
    this.server.retry();
    const { view } = await this.reveal(CHAT);
    if (view instanceof ChatView) view.focus();
  }

  private async reveal(type: string) {
    const leaf = await this.app.workspace.ensureSideLeaf(type, "right", { active: true });
    await this.app.workspace.revealLeaf(leaf); // until then, its view may be a deferred one
    return leaf;
  }
}

function canRewrite(editor: Editor, info: MarkdownFileInfo): boolean {
  const isReading = info instanceof MarkdownView && info.getMode() === "preview";
  return !isReading && !!info.file && !!editor.getSelection().trim();
}
