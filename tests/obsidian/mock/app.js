// A stand-in for Obsidian: one pane with a real CodeMirror editor, and a right sidebar.
// `boot` loads the built main.js as Obsidian does, with a `require` that has no Node on a phone.

import "./setup.js";
import * as commands from "@codemirror/commands";
import * as state from "@codemirror/state";
import * as view from "@codemirror/view";
import * as api from "./api.js";

const [root, sidebar] = document.querySelectorAll(".mod-root, .mod-right-split");

class NoteView extends api.MarkdownView {
  file = null;
  mode = "source";
  cm = new view.EditorView({ parent: this.contentEl });
  previewMode = { containerEl: this.contentEl.createDiv({ cls: "reading", attr: { hidden: "" } }) };
  editor = {
    getValue: () => this.cm.state.doc.toString(),
    getSelection: () => {
      const { from, to } = this.cm.state.selection.main;
      return this.cm.state.sliceDoc(from, to);
    },
  };
  getMode = () => this.mode;
  getViewData = () => this.editor.getValue();

  /** Only a test that gives `writeFile` has a disk. To the others, the server's copy is another. */
  async save() {
    const text = this.getViewData();
    if (text !== this.file.text) await window.writeFile?.(this.file.path, text);
  }

  /** As in Obsidian, the pane and its editor are used again for the next note. */
  show(file) {
    this.file = file;
    const extensions = [
      api.editorInfoField.init(() => this),
      commands.history(),
      state.EditorState.allowMultipleSelections.of(true),
      view.keymap.of([...commands.defaultKeymap, ...commands.historyKeymap]),
      view.EditorView.lineWrapping,
      this.app.extensions,
    ];
    this.cm.setState(state.EditorState.create({ doc: file.text, extensions }));
  }

  select(text) {
    const anchor = this.editor.getValue().indexOf(text);
    this.cm.dispatch({ selection: { anchor, head: anchor + text.length } });
    this.cm.focus();
  }

  /** In live preview, a table's cell has an editor of its own, which names the same note. */
  addCell(doc) {
    const extensions = [api.editorInfoField.init(() => this), this.app.extensions];
    new view.EditorView({ doc, extensions, selection: { anchor: 0, head: doc.length } });
  }

  read() {
    this.mode = "preview";
    this.cm.dom.hidden = true;
    this.previewMode.containerEl.hidden = false;
    this.previewMode.containerEl.setText(this.editor.getValue());
    this.app.workspace.trigger("layout-change");
  }
}

class Workspace extends api.Events {
  side = {};
  rightSplit = { collapse: () => (sidebar.hidden = true) };

  constructor(app) {
    super();
    this.app = app;
    this.main = { app };
    this.main.view = new NoteView(this.main);
    this.active = this.main;
    root.append(this.main.view.containerEl);
    root.addEventListener("focusin", () => this.activate(this.main));
  }
  activate(leaf) {
    if (this.active !== leaf) this.trigger("active-leaf-change", (this.active = leaf));
  }
  onLayoutReady(work) {
    work();
  }
  getActiveFile() {
    return this.main.view.file;
  }
  /** A tab that has not been shown since the start is deferred. */
  getLeavesOfType() {
    return [{ view: {} }, this.main];
  }
  getMostRecentLeaf() {
    return this.main;
  }
  getActiveViewOfType(type) {
    return this.active.view instanceof type ? this.active.view : null;
  }
  /** Its view is deferred until it is revealed. */
  async ensureSideLeaf(type, side, { active } = {}) {
    const leaf = (this.side[type] ??= { app: this.app, type, view: {}, isDeferred: true });
    if (active) this.activate(leaf);
    return leaf;
  }
  async revealLeaf(leaf) {
    sidebar.hidden = false;
    if (leaf.isDeferred) {
      leaf.isDeferred = false;
      leaf.view = this.app.viewCreators[leaf.type](leaf);
      sidebar.append(leaf.view.containerEl);
      leaf.view.load();
      await leaf.view.onOpen();
    }
    for (const pane of sidebar.children) pane.hidden = pane !== leaf.view.containerEl;
  }
  getLeaf(pane) {
    const openFile = async (file, { eState } = {}) => {
      document.body.dataset.opened = `${file.path}${eState?.subpath ?? ""} ${pane || "here"}`;
      this.main.view.show(file);
      this.activate(this.main);
      this.trigger("file-open", file);
    };
    return { openFile };
  }
  /** The plugin's code stays in this window, while its pane goes to another. */
  popOut(type) {
    const win = open("", "", "width=420,height=700");
    const other = win.document;
    Object.assign(win.Node.prototype, { win, doc: other, hasClass: Element.prototype.hasClass });
    for (const { href } of document.styleSheets) {
      if (href) other.head.append(createEl("link", { attr: { rel: "stylesheet", href } }));
    }
    other.body.className = document.body.className;
    other.body.append(this.side[type].view.containerEl);
  }
}

/** A child process that the test speaks for. Node's own are tested in test_launcher.py. */
function spawn(program, args) {
  const emitter = () => {
    const listeners = {};
    const self = {
      on: (name, work) => (listeners[name] = work),
      emit: (name, value) => listeners[name]?.(value),
      setEncoding: () => self,
    };
    return self;
  };
  const child = { ...emitter(), args, stdout: emitter(), stderr: emitter() };
  child.stdin = { destroy() {} };
  window.children.push(child);
  return child;
}

const NODE = {
  "node:child_process": { spawn },
  "node:fs/promises": { readFile: async () => "null", stat: async () => ({ isFile: () => true }) },
  "node:os": { homedir: () => "/home" },
  "node:path": { join: (...parts) => parts.join("/"), isAbsolute: () => true, delimiter: ":" },
  "node:process": { env: {} },
};

window.children = [];
window.boot = async ({ name, notes, platform, stored, secrets }) => {
  Object.assign(api.Platform, platform);
  document.body.toggleClass("is-mobile", !!platform.isMobile);
  const files = Object.entries(notes).map(([path, text]) => {
    return { path, text, basename: path.split("/").pop().replace(/\.md$/, "") };
  });
  const app = (window.app = {
    commands: {},
    viewCreators: {},
    extensions: [],
    stored,
    vault: Object.assign(new api.Events(), {
      adapter: platform.isDesktopApp ? new api.FileSystemAdapter() : {},
      getName: () => name,
      getFileByPath: (path) => files.find((file) => file.path === path) ?? null,
    }),
    metadataCache: Object.assign(new api.Events(), { getFirstLinkpathDest: () => null }),
    secretStorage: { getSecret: (id) => secrets[id] ?? null },
    loadLocalStorage: (key) => stored[key] ?? null,
    saveLocalStorage: (key, value) => (stored[key] = value),
  });
  app.workspace = new Workspace(app);
  window.note = app.workspace.main.view;

  const modules = {
    obsidian: api,
    "@codemirror/commands": commands,
    "@codemirror/state": state,
    "@codemirror/view": view,
    ...(platform.isDesktopApp && NODE),
  };
  const require = (id) => {
    if (!modules[id]) throw new Error(`There is no module ${id}.`);
    return modules[id];
  };
  const module = {};
  new Function("module", "require", await (await fetch("main.js")).text())(module, require);
  window.plugin = new module.exports.default(app);
  window.plugin.load();
};

/** Runs a command as the palette does, and returns whether the palette offers it. */
window.command = (name) => {
  const { callback, editorCheckCallback: check } = app.commands[name];
  if (callback) return (callback(), true);
  return check(true, note.editor, note) && check(false, note.editor, note);
};

window.setTheme = (name) => {
  document.body.removeClass("theme-light", "theme-dark");
  document.body.addClass(`theme-${name}`);
  app.workspace.trigger("css-change");
};
