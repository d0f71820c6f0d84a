// The chat pane: the cockpit's own page in a frame. static/host.js is the other end.

import { ItemView, type WorkspaceLeaf } from "obsidian";
import { load, save } from "./device";
import { messageOf, showError } from "./dom";
import { isPlainHttp, USE_HTTPS } from "./gateway";
import type { Connection } from "./launcher";
import { openOutside, openTarget } from "./links";
import type { OpenNote } from "./open-note";
import { maybePrivate, saveNotes } from "./saving";
import type { Server } from "./server";
import { themeOf } from "./theme";

export const CHAT = "vaultos-chat";

const PATIENCE_MS = 15_000;

type FromPage =
  | { type: "ready" | "locked" }
  | { type: "save" }
  | { type: "place"; place: string; profile: string }
  | { type: "store"; key: string; value: string }
  | { type: "note"; target: string; inNewTab: boolean }
  | { type: "link"; url: string };

export class ChatView extends ItemView {
  navigation = false;
  private status!: HTMLElement;
  private frame: HTMLIFrameElement | null = null;
  private frameUrl = "";
  private port: MessagePort | null = null;
  private connection: Connection | null = null;
  private attempt = 0;
  private timer = 0;
  private place = ""; // the page's address, since moving a pane loads its frame again
  private wantsFocus = false;

  constructor(
    leaf: WorkspaceLeaf,
    private server: Server,
    private note: OpenNote,
  ) {
    super(leaf);
  }

  getViewType(): string {
    return CHAT;
  }

  getDisplayText(): string {
    return "Chat with vaultos";
  }

  getIcon(): string {
    return "message-square";
  }

  protected async onOpen(): Promise<void> {
    this.contentEl.addClass("vaultos-chat");
    this.status = this.contentEl.createDiv({ cls: "vaultos-status", attr: { role: "status" } });
    this.registerEvent(this.server.events.on("change", () => void this.connect()));
    this.registerEvent(this.note.events.on("change", () => this.sendEditor()));
    this.registerEvent(this.app.workspace.on("css-change", () => this.sendTheme()));
    void this.connect(); // not awaited, as Obsidian waits for this to show its layout
  }

  protected async onClose(): Promise<void> {
    this.attempt++;
    this.removeFrame();
  }

  focus(): void {
    this.wantsFocus = !this.port;
    if (!this.port) return;
    this.frame?.focus();
    this.port.postMessage({ type: "focus" });
  }

  /** The frame outlasts a lost connection, and with it what was being typed. */
  private async connect(): Promise<void> {
    const attempt = ++this.attempt;
    this.setConnection(null);
    this.status.setText("Connecting to vaultos…");
    try {
      const connection = await this.server.connect();
      if (attempt !== this.attempt) return;
      if (connection.url !== this.frameUrl) this.addFrame(connection.url);
      else this.status.empty();
      this.setConnection(connection);
    } catch (error) {
      if (attempt === this.attempt) this.fail(error, () => this.server.retry());
    }
  }

  private fail(error: unknown, retry: () => void): void {
    showError(this.status, error, retry);
    if (this.wantsFocus) this.status.querySelector("button")?.focus();
  }

  private setConnection(connection: Connection | null): void {
    this.connection = connection;
    this.port?.postMessage({ type: "key", key: connection?.key ?? "" });
  }

  private addFrame(url: string): void {
    this.removeFrame();
    this.frameUrl = url;
    const frame = (this.frame = this.contentEl.createEl("iframe", {
      attr: {
        title: "Chat with vaultos",
        allow: "microphone; clipboard-write; autoplay",
        sandbox: "allow-scripts allow-same-origin allow-forms allow-modals",
      },
    }));
    frame.addEventListener("load", () => this.greet(frame, url));
    frame.src = `${url}/`;
  }

  private removeFrame(): void {
    window.clearTimeout(this.timer);
    this.port?.close();
    this.frame?.remove();
    [this.frame, this.frameUrl, this.port] = [null, "", null];
  }

  /** Hands the page a channel, which only the server's exact origin can receive. */
  private greet(frame: HTMLIFrameElement, url: string): void {
    const { port1, port2 } = new MessageChannel();
    this.port?.close();
    this.port = null;
    port1.onmessage = (event: MessageEvent<FromPage>) => this.receive(event, port1);
    frame.contentWindow?.postMessage({ type: "vaultos" }, new URL(url).origin, [port2]);
    // A frame that was refused loads too, and says nothing.
    window.clearTimeout(this.timer);
    this.timer = window.setTimeout(() => {
      const advice = isPlainHttp(url) ? USE_HTTPS : "A proxy must let Obsidian frame it.";
      this.removeFrame();
      this.fail(`The page at ${url} did not load here. ${advice}`, () => void this.connect());
    }, PATIENCE_MS);
  }

  private receive({ data: message, ports }: MessageEvent<FromPage>, port: MessagePort): void {
    switch (message.type) {
      case "ready":
        return this.start(port);
      case "locked":
        return this.fail("That key no longer fits.", () => this.server.reconnect());
      case "save":
        return void this.save(ports[0]);
      case "place":
        this.place = message.place;
        this.server.profile = message.profile;
        return;
      case "store":
        return this.store(message.key, message.value);
      case "note":
        return void openTarget(this.app, message.target, message.inNewTab && "tab");
      case "link":
        return openOutside(message.url);
    }
  }

  private start(port: MessagePort): void {
    window.clearTimeout(this.timer);
    this.port = port;
    const place = this.place || `#chat?profile=${encodeURIComponent(this.server.profile)}`;
    port.postMessage({ type: "restore", place, values: this.stored() });
    this.sendTheme();
    this.sendEditor();
    this.setConnection(this.connection);
    if (this.connection) this.status.empty();
    // Unless the person has gone back to a note meanwhile.
    if (this.wantsFocus && this.app.workspace.getActiveViewOfType(ChatView) === this) this.focus();
    this.wantsFocus = false;
  }

  /** The page holds a message until it has this reply. */
  private async save(reply: MessagePort | undefined): Promise<void> {
    try {
      await saveNotes(this.app);
      reply?.postMessage({ notes: maybePrivate(this.app) });
    } catch (error) {
      reply?.postMessage({ problem: messageOf(error) });
    }
  }

  /** The page's drafts are on the device, as a pane is easily closed and a phone ends its apps. */
  private stored(): Record<string, string> {
    return JSON.parse(load(this.app, "page") || "{}") as Record<string, string>;
  }

  private store(key: string, value: string): void {
    save(this.app, "page", JSON.stringify({ ...this.stored(), [key]: value || undefined }));
  }

  private sendTheme(): void {
    this.port?.postMessage({ type: "theme", ...themeOf(this.contentEl) });
  }

  private sendEditor(): void {
    this.port?.postMessage({ type: "editor", editor: this.note.current() });
  }
}
