// The card for a rewrite: an instruction, then a word diff to accept or reject. It is not modal, so
// one can go on typing, and belongs to the window, so it outlasts the pane.

import { type App, Notice } from "obsidian";
import { button, isEnter, messageOf, randomId, showError } from "./dom";
import { saveNotes } from "./saving";
import type { Server } from "./server";
import type { TrackedSelection } from "./tracking";

interface Rewrite {
  text: string;
  diff: [keyof typeof TAGS, string][];
}

const TAGS = { same: "span", removed: "del", added: "ins" } as const;

export class RewriteCard {
  private card: HTMLElement;
  private input: HTMLInputElement;
  private diff: HTMLElement;
  private status: HTMLElement;
  private buttons: HTMLElement;
  private running = ""; // the request's id
  private result: Rewrite | null = null;

  constructor(
    private app: App,
    private server: Server,
    private selection: TrackedSelection,
  ) {
    const card = (this.card = selection.doc.body.createDiv("vaultos-rewrite"));
    card.setAttrs({ role: "dialog", "aria-label": "Rewrite the selection" });
    this.input = card.createEl("input", {
      type: "text",
      placeholder: "How should it be rewritten?",
      attr: { "aria-label": "Instruction", dir: "auto" },
    });
    this.diff = card.createDiv({ cls: "vaultos-diff", attr: { tabindex: 0, dir: "auto" } });
    this.diff.setAttrs({ role: "group", "aria-label": "Changes" });
    this.status = card.createDiv({ attr: { role: "status" } });
    this.buttons = card.createDiv("vaultos-buttons");
    card.addEventListener("keydown", (event) => this.onKey(event));
    this.drawButtons();
    this.focus();
  }

  get isOpen(): boolean {
    return this.card.isConnected && !!this.card.doc.defaultView; // its window may have closed
  }

  get hasWork(): boolean {
    return !!(this.running || this.result);
  }

  focus(): void {
    (this.buttons.querySelector<HTMLElement>(".vaultos-accept") ?? this.input).focus();
  }

  close(): void {
    this.stop();
    this.selection.release(this.hasFocus);
    this.card.remove();
  }

  private get hasFocus(): boolean {
    return this.card.contains(this.card.doc.activeElement);
  }

  private onKey(event: KeyboardEvent): void {
    if (event.key === "Escape" && !event.isComposing) this.close();
    else if (isEnter(event) && event.target === this.input) void this.request();
    else if (!(isEnter(event) && event.repeat)) return; // a held Enter must not accept unseen
    event.preventDefault();
    event.stopPropagation();
  }

  private drawButtons(): void {
    const { buttons, result, hasFocus } = this;
    buttons.empty();
    if (this.running) button(buttons, "Stop", () => this.stop());
    else if (result) {
      button(buttons, "Accept", () => this.accept(result)).addClass("mod-cta", "vaultos-accept");
      button(buttons, "Copy", () => this.copy(result));
      button(buttons, "Reject", () => this.close());
    } else {
      button(buttons, "Rewrite", () => this.request()).addClass("mod-cta");
      button(buttons, "Cancel", () => this.close());
    }
    this.input.readOnly = !!this.running;
    if (hasFocus) this.focus(); // never from under someone who is typing in the note
  }

  private async request(): Promise<void> {
    const { selection, server } = this;
    const instruction = this.input.value.trim();
    if (this.running || !instruction) return;
    const id = (this.running = randomId());
    this.status.setText("Rewriting…");
    this.drawButtons();
    server.retry();
    try {
      await saveNotes(this.app);
      const { file, text } = selection;
      const body = { path: file.path, selection: text, instruction, ...selection.surroundings() };
      const result = await server.post<Rewrite>(`rewrites/${id}`, body);
      if (id !== this.running) return;
      this.result = result;
      this.diff.empty();
      for (const [kind, text] of result.diff) this.diff.createEl(TAGS[kind], { text });
      this.status.setText(result.text === text ? "The model changed nothing." : "");
    } catch (error) {
      if (id !== this.running) return;
      showError(this.status, error);
    }
    this.running = "";
    this.drawButtons();
  }

  private stop(): void {
    if (!this.running) return;
    this.server.post(`rewrites/${this.running}/stop`).catch(() => {}); // then nothing runs
    this.running = "";
    this.status.setText("Stopped.");
    this.drawButtons();
  }

  private accept({ text }: Rewrite): void {
    try {
      this.selection.replace(text);
      this.close();
    } catch (error) {
      showError(this.status, `${messageOf(error)} Nothing was changed. You can copy the rewrite.`);
    }
  }

  private async copy({ text }: Rewrite): Promise<void> {
    try {
      await this.card.win.navigator.clipboard.writeText(text);
      new Notice("Copied.");
    } catch (error) {
      showError(this.status, error);
    }
  }
}
