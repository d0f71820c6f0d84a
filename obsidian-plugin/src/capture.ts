// Saves a line by the vault's capture rules. Its text stays on the device until it is saved.

import { type App, Modal, Notice, Platform } from "obsidian";
import { load, save } from "./device";
import { button, isEnter, messageOf, randomId, showError, withCode } from "./dom";
import type { Server } from "./server";

export class CaptureModal extends Modal {
  private input!: HTMLTextAreaElement;
  private status!: HTMLElement;

  constructor(
    app: App,
    private server: Server,
  ) {
    super(app);
  }

  onOpen(): void {
    this.setTitle("Capture");
    this.contentEl.addClass("vaultos-capture");
    const attr = { "aria-label": "Text to capture", rows: 4, dir: "auto" };
    const input = (this.input = this.contentEl.createEl("textarea", { attr }));
    input.value = load(this.app, "capture");
    input.addEventListener("input", () => save(this.app, "capture", input.value));
    input.addEventListener("keydown", (event) => {
      if (!isEnter(event) || Platform.isMobile) return; // a phone has no Shift+Enter
      event.preventDefault();
      void this.submit();
    });
    this.status = this.contentEl.createDiv({ attr: { role: "status" } });
    const buttons = this.contentEl.createDiv("vaultos-buttons");
    button(buttons, "Save", () => this.submit()).addClass("mod-cta");
    input.focus();
  }

  private async submit(): Promise<void> {
    const { app, input } = this;
    const text = input.value;
    if (input.readOnly || !text.trim()) return;
    // The same id goes with a second try, in case only the answer to the first was lost.
    const id = load(app, "captureId") || randomId();
    save(app, "captureId", id);
    input.readOnly = true;
    this.status.setText("Saving…");
    this.server.retry();
    try {
      const { message } = await this.server.post<{ message: string }>("capture", { text, id });
      if (load(app, "capture") === text) save(app, "capture", "");
      save(app, "captureId", "");
      new Notice(withCode(message));
      this.close();
    } catch (error) {
      const message = `${messageOf(error)} Your text is kept in Capture.`;
      if (input.isConnected) showError(this.status, message);
      else new Notice(withCode(message), 0);
      input.readOnly = false;
    }
  }
}
