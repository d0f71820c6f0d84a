// The classes of Obsidian's API that the plugin uses. The DOM helpers, Component and Events come
// from obsidian-test-mocks. Its views, modals and editor draw nothing, so those are written here.

import { StateField } from "@codemirror/state";
import { Component, Events, debounce } from "obsidian-test-mocks/obsidian";

export { Component, Events, debounce };

export const Platform = {};
export const Keymap = { isModEvent: (event) => (event.ctrlKey || event.metaKey) && "tab" };
export const editorInfoField = StateField.define({ create: () => null, update: (info) => info });

export class FileSystemAdapter {
  getBasePath = () => "/vault";
}

/** Obsidian's own goes round the browser. This one is a call from Obsidian's origin. */
export async function requestUrl({ url, method, contentType, headers, body }) {
  const type = contentType && { "content-type": contentType };
  const response = await fetch(url, { method, body, headers: { ...headers, ...type } });
  return { status: response.status, text: await response.text() };
}

export class Notice {
  constructor(message) {
    const notices = document.querySelector(".notices");
    notices.replaceChildren(message);
  }
}

export class Plugin extends Component {
  constructor(app) {
    super();
    this.app = app;
  }
  addCommand(command) {
    this.app.commands[command.name] = command;
  }
  addRibbonIcon() {}
  addSettingTab(tab) {
    this.app.settingTab = tab;
  }
  registerView(type, create) {
    this.app.viewCreators[type] = create;
  }
  registerEditorExtension(extension) {
    this.app.extensions.push(extension);
  }
}

export class ItemView extends Component {
  constructor(leaf) {
    super();
    this.app = leaf.app;
    this.containerEl = createDiv("workspace-leaf-content");
    this.contentEl = this.containerEl.createDiv("view-content");
  }
}

export class MarkdownView extends ItemView {}

export class Modal {
  constructor(app) {
    this.app = app;
    this.modalEl = createDiv({ cls: "modal", attr: { role: "dialog" } });
    this.titleEl = this.modalEl.createEl("h3");
    this.contentEl = this.modalEl.createDiv();
    this.modalEl.addEventListener("keydown", ({ key }) => key === "Escape" && this.close());
  }
  setTitle(title) {
    this.titleEl.setText(title);
  }
  open() {
    document.body.append(this.modalEl);
    this.onOpen();
  }
  close() {
    this.modalEl.remove();
  }
}

/** It draws each answer as it comes, in whatever order. */
export class SuggestModal extends Modal {
  inputEl = this.contentEl.createEl("input");
  list = this.contentEl.createDiv({ attr: { role: "listbox" } });
  remarks = this.contentEl.createEl("small");
  values = [];
  setPlaceholder(text) {
    this.inputEl.placeholder = text;
  }
  setInstructions(instructions) {
    this.remarks.setText(instructions.map(({ purpose }) => purpose).join(" "));
  }
  onOpen() {
    this.inputEl.oninput = () => this.draw();
    this.inputEl.onkeydown = (event) => {
      if (event.key === "Enter") this.choose(this.values[0], event);
    };
    this.inputEl.focus();
    this.draw();
  }
  async draw() {
    this.values = await this.getSuggestions(this.inputEl.value);
    this.list.setText(this.values.length ? "" : this.emptyStateText);
    for (const value of this.values) {
      const row = this.list.createDiv({ attr: { role: "option" } });
      row.onclick = (event) => this.choose(value, event);
      this.renderSuggestion(value, row);
    }
  }
  choose(value, event) {
    if (!value) return;
    event.preventDefault();
    this.close();
    this.onChooseSuggestion(value, event);
  }
}

/** Chooses a secret by its name. */
export class SecretComponent {
  constructor(app, parent) {
    this.input = parent.createEl("input");
  }
  setValue(name) {
    this.input.value = name;
    return this;
  }
  onChange(work) {
    this.input.oninput = () => work(this.input.value);
    return this;
  }
}

export class PluginSettingTab {
  constructor(app) {
    this.app = app;
  }
  hide() {}
  show() {
    const modal = new Modal(this.app);
    modal.onOpen = () => modal.contentEl.querySelector("input").focus();
    modal.close = () => (modal.modalEl.remove(), this.hide());
    for (const { name, desc, control, render, visible } of this.getSettingDefinitions()) {
      if (visible === false) continue;
      const row = modal.contentEl.createEl("p");
      const label = row.createEl(name === "Connection" ? "span" : "label", { text: `${name} ` });
      const descEl = row.createDiv({ text: desc });
      const addButton = (build) => {
        const element = label.createEl("button");
        const button = {
          setButtonText: (text) => (element.setText(text), button),
          setCta: () => button,
          onClick: (work) => (element.onclick = work),
        };
        build(button);
      };
      render?.({ descEl, addButton, addComponent: (build) => build(label) });
      if (!control) continue;
      const input = label.createEl("input", { value: this.getControlValue(control.key) });
      input.oninput = () => this.setControlValue(control.key, input.value);
    }
    modal.open();
  }
}
