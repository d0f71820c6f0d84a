// Built from obsidian-plugin/src by `make plugin`. Do not edit.
"use strict";
var __create = Object.create;
var __defProp = Object.defineProperty;
var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
var __getOwnPropNames = Object.getOwnPropertyNames;
var __getProtoOf = Object.getPrototypeOf;
var __hasOwnProp = Object.prototype.hasOwnProperty;
var __export = (target, all) => {
  for (var name in all)
    __defProp(target, name, { get: all[name], enumerable: true });
};
var __copyProps = (to, from, except, desc) => {
  if (from && typeof from === "object" || typeof from === "function") {
    for (let key of __getOwnPropNames(from))
      if (!__hasOwnProp.call(to, key) && key !== except)
        __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
  }
  return to;
};
var __toESM = (mod, isNodeMode, target) => (target = mod != null ? __create(__getProtoOf(mod)) : {}, __copyProps(
  // If the importer is in node compatibility mode or this is not an ESM
  // file that has been converted to a CommonJS file using a Babel-
  // compatible transform (i.e. "__esModule" has not been set), then set
  // "default" to the CommonJS "module.exports" for node compatibility.
  isNodeMode || !mod || !mod.__esModule ? __defProp(target, "default", { value: mod, enumerable: true }) : target,
  mod
));
var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

// src/main.ts
var main_exports = {};
__export(main_exports, {
  default: () => VaultosPlugin
});
module.exports = __toCommonJS(main_exports);
var import_obsidian15 = require("obsidian");

// src/capture.ts
var import_obsidian = require("obsidian");

// src/device.ts
function load(app, name) {
  const value = app.loadLocalStorage(`vaultos-${name}`);
  return typeof value === "string" ? value : "";
}
function save(app, name, value) {
  app.saveLocalStorage(`vaultos-${name}`, value || null);
}

// src/dom.ts
function withCode(text) {
  return createFragment((fragment) => {
    text.split(/`([^`]+)`/).forEach((part, at) => {
      if (at % 2) fragment.createEl("code", { text: part });
      else fragment.appendText(part);
    });
  });
}
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
function showError(parent, error, retry) {
  parent.empty();
  const alert = parent.createEl("p", { cls: "vaultos-error", attr: { role: "alert" } });
  alert.append(withCode(messageOf(error)));
  if (retry) button(parent, "Try again", retry);
}
function button(parent, text, work) {
  const element = parent.createEl("button", { text, type: "button" });
  element.addEventListener("click", () => void work());
  return element;
}
function isEnter(event) {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing;
}
function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

// src/capture.ts
var CaptureModal = class extends import_obsidian.Modal {
  constructor(app, server) {
    super(app);
    this.server = server;
  }
  onOpen() {
    this.setTitle("Capture");
    this.contentEl.addClass("vaultos-capture");
    const attr = { "aria-label": "Text to capture", rows: 4, dir: "auto" };
    const input = this.input = this.contentEl.createEl("textarea", { attr });
    input.value = load(this.app, "capture");
    input.addEventListener("input", () => save(this.app, "capture", input.value));
    input.addEventListener("keydown", (event) => {
      if (!isEnter(event) || import_obsidian.Platform.isMobile) return;
      event.preventDefault();
      void this.submit();
    });
    this.status = this.contentEl.createDiv({ attr: { role: "status" } });
    const buttons = this.contentEl.createDiv("vaultos-buttons");
    button(buttons, "Save", () => this.submit()).addClass("mod-cta");
    input.focus();
  }
  async submit() {
    const { app, input } = this;
    const text = input.value;
    if (input.readOnly || !text.trim()) return;
    const id = load(app, "captureId") || randomId();
    save(app, "captureId", id);
    input.readOnly = true;
    this.status.setText("Saving…");
    this.server.retry();
    try {
      const { message } = await this.server.post("capture", { text, id });
      if (load(app, "capture") === text) save(app, "capture", "");
      save(app, "captureId", "");
      new import_obsidian.Notice(withCode(message));
      this.close();
    } catch (error) {
      const message = `${messageOf(error)} Your text is kept in Capture.`;
      if (input.isConnected) showError(this.status, message);
      else new import_obsidian.Notice(withCode(message), 0);
      input.readOnly = false;
    }
  }
};

// src/chat.ts
var import_obsidian5 = require("obsidian");

// src/gateway.ts
var import_obsidian2 = require("obsidian");
var USE_HTTPS = "Put a TLS proxy in front of the gateway, and give its https address.";
function gateway(app) {
  const url = cockpitUrl(load(app, "address"));
  if (import_obsidian2.Platform.isIosApp && isPlainHttp(url)) {
    throw new Error(`On iOS, Obsidian cannot show a page from a plain http address. ${USE_HTTPS}`);
  }
  const name = load(app, "secret");
  const key = (name && app.secretStorage.getSecret(name)?.trim()) ?? "";
  if (!key) throw new Error("Choose the gateway's key in the plugin's settings.");
  if (/[^ -~]/.test(key)) throw new Error("That key has characters that no gateway's key has.");
  return { url, key };
}
function isPlainHttp(url) {
  const { protocol, hostname } = new URL(url);
  return protocol === "http:" && !["localhost", "127.0.0.1", "[::1]"].includes(hostname);
}
function cockpitUrl(address) {
  if (!address) {
    throw new Error(
      "Give the address and key of your `http` gateway in the plugin's settings. It needs `cockpit = true`."
    );
  }
  let url;
  try {
    url = new URL(address.includes("://") ? address : `https://${address}`);
  } catch {
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error("The gateway's address must be like `https://laptop.example.org`.");
  }
  return `${url.origin}${url.pathname.replace(/(\/cockpit|\/v1)?\/*$/, "")}/cockpit`;
}

// src/links.ts
var import_obsidian3 = require("obsidian");
async function openNote(app, path, subpath, pane) {
  const { workspace } = app;
  const found = fileAt(app, path) ?? app.metadataCache.getFirstLinkpathDest(path, "");
  if (!found) {
    new import_obsidian3.Notice(`"${path}" is not in this vault. It may have moved, or not have synced yet.`);
    return;
  }
  const eState = subpath ? { subpath: `#${subpath}` } : {};
  await workspace.getLeaf(pane).openFile(found, { active: true, eState });
  if (import_obsidian3.Platform.isPhone) workspace.rightSplit.collapse();
}
function openTarget(app, target, pane) {
  const parts = target.split("#");
  let count = parts.length;
  while (count > 1 && !fileAt(app, parts.slice(0, count).join("#"))) count--;
  return openNote(app, parts.slice(0, count).join("#"), parts.slice(count).join("#"), pane);
}
function fileAt({ vault }, path) {
  return vault.getFileByPath(`${path}.md`) ?? vault.getFileByPath(path);
}
function openOutside(url) {
  if (/^(https?:\/\/|mailto:|obsidian:\/\/open\?)/i.test(url)) window.open(url);
}

// src/saving.ts
var import_obsidian4 = require("obsidian");
async function saveNotes(app) {
  for (const view of openViews(app)) {
    try {
      await view.save();
    } catch (error) {
      const name = view.file?.basename ?? "a note";
      throw new Error(`Obsidian could not save ${name}, so nothing was sent. ${messageOf(error)}`);
    }
  }
}
function maybePrivate(app) {
  return openViews(app).map((view) => ({ path: view.file?.path ?? "", text: withoutBody(view.getViewData()) })).filter(({ text }) => /^\s*---/.test(text) && /private/i.test(text));
}
function withoutBody(text) {
  const block = /^\s*---[^]*?\n---[ \t]*\r?\n/.exec(text)?.[0] ?? text;
  return /^\s*---/.test(text.slice(block.length)) ? text : block;
}
function openViews({ workspace }) {
  const views2 = workspace.getLeavesOfType("markdown").map(({ view }) => view);
  return views2.filter((view) => view instanceof import_obsidian4.MarkdownView);
}

// src/theme.ts
var VARIABLES = {
  "--side": "--background-secondary",
  "--raised": "--background-primary",
  "--wash": "--background-modifier-hover",
  "--line": "--background-modifier-border",
  "--edge": "--background-modifier-border-hover",
  "--ink": "--text-normal",
  "--soft": "--text-muted",
  "--faint": "--text-muted",
  // --text-faint is too pale to read
  "--accent": "--text-accent",
  "--on-accent": "--background-primary",
  "--good": "--text-success",
  "--bad": "--text-error",
  "--warn": "--text-warning",
  "--mark": "--text-highlight-bg",
  "--sans": "--font-interface",
  "--serif": "--font-text",
  "--mono": "--font-monospace"
};
function themeOf(element) {
  const style = element.win.getComputedStyle(element);
  const read = (name) => style.getPropertyValue(name).trim();
  const mapped = Object.entries(VARIABLES).map(([own, name]) => [own, read(name)]);
  const paper = backgroundOf(element) || read("--background-primary");
  return {
    scheme: element.doc.body.hasClass("theme-dark") ? "dark" : "light",
    variables: { ...Object.fromEntries(mapped), "--paper": paper }
  };
}
function backgroundOf(element) {
  if (!element) return "";
  const colour = element.win.getComputedStyle(element).backgroundColor;
  return /^rgba|\//.test(colour) ? backgroundOf(element.parentElement) : colour;
}

// src/chat.ts
var CHAT = "vaultos-chat";
var PATIENCE_MS = 15e3;
var ChatView = class _ChatView extends import_obsidian5.ItemView {
  constructor(leaf, server, note) {
    super(leaf);
    this.server = server;
    this.note = note;
    this.navigation = false;
    this.frame = null;
    this.frameUrl = "";
    this.port = null;
    this.connection = null;
    this.attempt = 0;
    this.timer = 0;
    this.place = "";
    // the page's address, since moving a pane loads its frame again
    this.wantsFocus = false;
  }
  getViewType() {
    return CHAT;
  }
  getDisplayText() {
    return "Chat with vaultos";
  }
  getIcon() {
    return "message-square";
  }
  async onOpen() {
    this.contentEl.addClass("vaultos-chat");
    this.status = this.contentEl.createDiv({ cls: "vaultos-status", attr: { role: "status" } });
    this.registerEvent(this.server.events.on("change", () => void this.connect()));
    this.registerEvent(this.note.events.on("change", () => this.sendEditor()));
    this.registerEvent(this.app.workspace.on("css-change", () => this.sendTheme()));
    void this.connect();
  }
  async onClose() {
    this.attempt++;
    this.removeFrame();
  }
  focus() {
    this.wantsFocus = !this.port;
    if (!this.port) return;
    this.frame?.focus();
    this.port.postMessage({ type: "focus" });
  }
  /** The frame outlasts a lost connection, and with it what was being typed. */
  async connect() {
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
  fail(error, retry) {
    showError(this.status, error, retry);
    if (this.wantsFocus) this.status.querySelector("button")?.focus();
  }
  setConnection(connection) {
    this.connection = connection;
    this.port?.postMessage({ type: "key", key: connection?.key ?? "" });
  }
  addFrame(url) {
    this.removeFrame();
    this.frameUrl = url;
    const frame = this.frame = this.contentEl.createEl("iframe", {
      attr: {
        title: "Chat with vaultos",
        allow: "microphone; clipboard-write; autoplay",
        sandbox: "allow-scripts allow-same-origin allow-forms allow-modals"
      }
    });
    frame.addEventListener("load", () => this.greet(frame, url));
    frame.src = `${url}/`;
  }
  removeFrame() {
    window.clearTimeout(this.timer);
    this.port?.close();
    this.frame?.remove();
    [this.frame, this.frameUrl, this.port] = [null, "", null];
  }
  /** Hands the page a channel, which only the server's exact origin can receive. */
  greet(frame, url) {
    const { port1, port2 } = new MessageChannel();
    this.port?.close();
    this.port = null;
    port1.onmessage = (event) => this.receive(event, port1);
    frame.contentWindow?.postMessage({ type: "vaultos" }, new URL(url).origin, [port2]);
    window.clearTimeout(this.timer);
    this.timer = window.setTimeout(() => {
      const advice = isPlainHttp(url) ? USE_HTTPS : "A proxy must let Obsidian frame it.";
      this.removeFrame();
      this.fail(`The page at ${url} did not load here. ${advice}`, () => void this.connect());
    }, PATIENCE_MS);
  }
  receive({ data: message, ports }, port) {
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
  start(port) {
    window.clearTimeout(this.timer);
    this.port = port;
    const place = this.place || `#chat?profile=${encodeURIComponent(this.server.profile)}`;
    port.postMessage({ type: "restore", place, values: this.stored() });
    this.sendTheme();
    this.sendEditor();
    this.setConnection(this.connection);
    if (this.connection) this.status.empty();
    if (this.wantsFocus && this.app.workspace.getActiveViewOfType(_ChatView) === this) this.focus();
    this.wantsFocus = false;
  }
  /** The page holds a message until it has this reply. */
  async save(reply) {
    try {
      await saveNotes(this.app);
      reply?.postMessage({ notes: maybePrivate(this.app) });
    } catch (error) {
      reply?.postMessage({ problem: messageOf(error) });
    }
  }
  /** The page's drafts are on the device, as a pane is easily closed and a phone ends its apps. */
  stored() {
    return JSON.parse(load(this.app, "page") || "{}");
  }
  store(key, value) {
    save(this.app, "page", JSON.stringify({ ...this.stored(), [key]: value || void 0 }));
  }
  sendTheme() {
    this.port?.postMessage({ type: "theme", ...themeOf(this.contentEl) });
  }
  sendEditor() {
    this.port?.postMessage({ type: "editor", editor: this.note.current() });
  }
};

// src/open-note.ts
var import_view = require("@codemirror/view");
var import_obsidian6 = require("obsidian");
var FROM_ELSEWHERE = `.internal-embed:not(.image-embed), .internal-query, .embedded-backlinks,
  [class*="block-language-"]`;
var OpenNote = class extends import_obsidian6.Component {
  // selected in reading mode
  constructor(app) {
    super();
    this.app = app;
    this.events = new import_obsidian6.Events();
    this.changed = (0, import_obsidian6.debounce)(() => this.events.trigger("change"), 50);
    this.extension = import_view.EditorView.updateListener.of((update) => {
      if (update.selectionSet || update.docChanged) this.changed();
    });
    this.watched = null;
    this.lastView = null;
    this.reading = null;
    /** A selection in reading mode is remembered, as the browser may drop it on a click elsewhere. */
    this.onSelection = () => {
      const [view, selection] = [this.view(), this.watched?.getSelection()];
      if (view?.getMode() !== "preview" || !selection) return;
      const { containerEl } = view.previewMode;
      if (!containerEl.contains(selection.anchorNode)) return;
      const range = selection.getRangeAt(0);
      const isOwn = containerEl.contains(selection.focusNode) && !containerEl.findAll(FROM_ELSEWHERE).some((each) => range.intersectsNode(each));
      this.reading = { file: view.file, text: isOwn ? selection.toString() : "" };
      this.changed();
    };
  }
  onload() {
    const { vault, workspace } = this.app;
    const follow = () => {
      this.lastView = workspace.getActiveViewOfType(import_obsidian6.MarkdownView) ?? this.lastView;
      this.watch(this.lastView?.containerEl.doc ?? document);
      this.changed();
    };
    this.registerEvent(workspace.on("active-leaf-change", follow));
    this.registerEvent(workspace.on("file-open", follow));
    this.registerEvent(workspace.on("layout-change", follow));
    this.registerEvent(vault.on("rename", follow));
    workspace.onLayoutReady(follow);
  }
  onunload() {
    this.changed.cancel();
    this.watch(null);
  }
  current() {
    const [file, view] = [this.app.workspace.getActiveFile(), this.view()];
    if (!file) return null;
    const read = this.reading?.file === file ? this.reading.text : "";
    const selection = view?.getMode() === "source" ? view.editor.getSelection() : view && read;
    return { path: file.path, selection: selection ?? "" };
  }
  view() {
    const { workspace } = this.app;
    const shows = (view) => view instanceof import_obsidian6.MarkdownView && view.file === workspace.getActiveFile();
    return [this.lastView, workspace.getMostRecentLeaf()?.view].find(shows) ?? null;
  }
  /** Follows the selection in the note's own window, which may be a pop-out. */
  watch(doc) {
    this.watched?.removeEventListener("selectionchange", this.onSelection);
    (this.watched = doc)?.addEventListener("selectionchange", this.onSelection);
  }
};

// src/related.ts
var import_obsidian10 = require("obsidian");

// src/server.ts
var import_obsidian9 = require("obsidian");

// src/launcher.ts
var import_obsidian7 = require("obsidian");
var MOST_RESTARTS = 3;
var STOPPED = [0, 15];
var Launcher = class {
  constructor(findProgram2, vault, onChange, port = "") {
    this.findProgram = findProgram2;
    this.vault = vault;
    this.onChange = onChange;
    this.port = port;
    this.pending = null;
    this.closePipe = () => {
    };
    this.isStopped = false;
    this.restarts = [];
    this.expect();
    this.start();
  }
  /** The child ends when its stdin closes, which the system also does if Obsidian crashes. */
  stop() {
    this.isStopped = true;
    this.closePipe();
    this.pending?.reject(new Error("The connection to vaultos was closed."));
  }
  expect() {
    this.connection = new Promise((resolve, reject) => this.pending = { resolve, reject });
    this.connection.catch(() => {
    });
  }
  start() {
    this.spawn().catch((error) => this.pending?.reject(error));
  }
  async spawn() {
    if (!import_obsidian7.Platform.isDesktop) return;
    const { spawn } = await Promise.resolve().then(() => __toESM(require("node:child_process"), 1));
    const { command, env, cwd } = await this.findProgram();
    if (this.isStopped) return;
    const [program = "", ...rest] = [...command, "obsidian", "serve", "--vault", this.vault];
    if (this.port) rest.push("--port", this.port);
    const child = spawn(program, rest, { env, cwd, windowsHide: true });
    let [unread, errors] = ["", ""];
    this.closePipe = () => child.stdin.destroy();
    child.stdout.setEncoding("utf8").on("data", (text) => {
      const lines = (unread + text).split("\n");
      unread = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith('{"url":')) this.announced(line);
    });
    child.stderr.setEncoding("utf8").on("data", (text) => {
      errors = (errors + text).slice(-600);
    });
    child.on("error", (error) => {
      this.pending?.reject(new Error(`\`${program}\` could not be run: ${error.message}`));
    });
    child.on("exit", (code) => {
      if (!this.pending) return this.ended(code, errors);
      const { pending } = this;
      const fail = () => pending.reject(new Error(`vaultos did not start. ${errors.trim()}`));
      child.on("close", fail);
      window.setTimeout(fail, 1e3);
    });
  }
  announced(line) {
    if (this.isStopped) return;
    const found = JSON.parse(line);
    if (!found.url) {
      this.expect();
      return this.onChange();
    }
    this.port = new URL(found.url).port;
    this.pending?.resolve(found);
    this.pending = null;
  }
  ended(code, errors) {
    if (this.isStopped) return;
    this.expect();
    this.restarts = [...this.restarts.filter((at) => at > Date.now() - 6e4), Date.now()];
    if (code !== null && STOPPED.includes(code)) {
      this.pending?.reject(new Error("vaultos was stopped."));
    } else if (this.restarts.length > MOST_RESTARTS) {
      this.pending?.reject(new Error(`vaultos keeps ending. ${errors.trim()}`));
    } else this.start();
    this.onChange();
  }
};

// src/program.ts
var import_obsidian8 = require("obsidian");
var MISSING = "vaultos was not found on this computer. Install it with `pipx install` or `uv tool install`, as its manual says, and run `vaultos obsidian install` in this vault. Or give its path in the plugin's settings.";
async function findProgram(chosen, chosenHome) {
  if (!import_obsidian8.Platform.isDesktop) throw new Error(MISSING);
  const { readFile, stat } = await Promise.resolve().then(() => __toESM(require("node:fs/promises"), 1));
  const { homedir } = await Promise.resolve().then(() => __toESM(require("node:os"), 1));
  const { default: path } = await Promise.resolve().then(() => __toESM(require("node:path"), 1));
  const { default: process } = await Promise.resolve().then(() => __toESM(require("node:process"), 1));
  const cwd = homedir();
  const expand = (given) => given.replace(/^"(.*)"$/, "$1").replace(/^~(?=[\\/])/, () => cwd);
  const isFile = async (file) => path.isAbsolute(file) && !!(await stat(file).catch(() => null))?.isFile();
  const env = { ...process.env, ...chosenHome ? { VAULTOS_HOME: expand(chosenHome) } : {} };
  const record = await readFile(path.join(recordFolder(env, cwd), "obsidian.json"), "utf8").then((text) => JSON.parse(text)).catch(() => null);
  const found = (...command) => ({ command, env: { ...env, ...record?.env }, cwd });
  if (chosen) {
    if (await isFile(expand(chosen))) return found(expand(chosen));
    throw new Error(`There is no program at \`${chosen}\`. Give its full path in the settings.`);
  }
  if (record?.command?.[0] && await isFile(record.command[0])) return found(...record.command);
  for (const folder of [...(process.env.PATH ?? "").split(path.delimiter), ...usual(env, cwd)]) {
    const file = path.join(folder, import_obsidian8.Platform.isWin ? "vaultos.exe" : "vaultos");
    if (await isFile(file)) return found(file);
  }
  throw new Error(MISSING);
}
function recordFolder(env, home) {
  if (env.VAULTOS_HOME) return env.VAULTOS_HOME;
  if (import_obsidian8.Platform.isWin) return `${env.LOCALAPPDATA ?? `${home}/AppData/Local`}/vaultos`;
  return `${home}/${import_obsidian8.Platform.isMacOS ? "Library/Application Support" : ".config"}/vaultos`;
}
function usual(env, home) {
  const own = [env.PIPX_BIN_DIR, env.UV_TOOL_BIN_DIR, env.XDG_BIN_HOME, `${home}/.local/bin`];
  const shared = import_obsidian8.Platform.isWin ? [`${home}/pipx/venvs/vaultos/Scripts`, `${home}/scoop/shims`] : ["/opt/homebrew/bin", "/usr/local/bin", "/opt/local/bin", "/home/linuxbrew/.linuxbrew/bin"];
  return [...own, ...shared].filter((folder) => folder !== void 0);
}

// src/server.ts
var PATIENCE_MS2 = 3e4;
var ServerError = class extends Error {
  constructor(message, code = "") {
    super(message);
    this.code = code;
  }
};
var Server = class extends import_obsidian9.Component {
  constructor(app) {
    super();
    this.app = app;
    this.events = new import_obsidian9.Events();
    this.connection = null;
    this.launcher = null;
    this.hasFailed = false;
    this.isUnloaded = false;
    this.port = "";
  }
  onload() {
    const retryGateway = () => !this.launcher && this.retry();
    this.registerDomEvent(window, "online", retryGateway);
    this.registerDomEvent(document, "visibilitychange", retryGateway);
    this.registerDomEvent(window, "pagehide", () => this.launcher?.stop());
  }
  onunload() {
    this.isUnloaded = true;
    this.launcher?.stop();
  }
  get profile() {
    return load(this.app, "profile");
  }
  set profile(name) {
    if (name === this.profile) return;
    save(this.app, "profile", name);
    this.events.trigger("profile");
  }
  /** A failure stands until `retry`, so that no pane starts what the person has stopped. */
  connect() {
    if (!this.connection) {
      const opening = this.connection = this.open();
      opening.catch(() => this.hasFailed ||= this.connection === opening);
    }
    return this.connection;
  }
  retry() {
    if (this.hasFailed) this.reconnect();
  }
  /** Starts afresh, with the settings as they are now. */
  reconnect() {
    this.port = this.launcher?.port ?? this.port;
    this.launcher?.stop();
    this.launcher = null;
    this.changed();
  }
  async get(route, query) {
    return this.request(await this.connect(), route, query);
  }
  async post(route, body = {}) {
    return this.request(await this.connect(), route, {}, body);
  }
  changed() {
    [this.connection, this.hasFailed] = [null, false];
    this.events.trigger("change");
    if (this.launcher) void this.connect().catch(() => {
    });
  }
  async open() {
    if (this.isUnloaded) throw new Error("The plugin is switched off.");
    const { adapter } = this.app.vault;
    const isLocal = import_obsidian9.Platform.isDesktopApp && !load(this.app, "address");
    if (isLocal && adapter instanceof import_obsidian9.FileSystemAdapter) {
      const find = () => findProgram(load(this.app, "program"), load(this.app, "home"));
      this.launcher ??= new Launcher(find, adapter.getBasePath(), () => this.changed(), this.port);
      const connection2 = await this.launcher.connection;
      await this.overview(connection2);
      return connection2;
    }
    const connection = gateway(this.app);
    const silence = new Promise(
      (_, reject) => window.setTimeout(() => reject(noAnswer(connection.url)), PATIENCE_MS2)
    );
    await Promise.race([this.checkVault(connection), silence]);
    return connection;
  }
  /** Checks the key, and leaves a profile that has gone. */
  async overview(connection) {
    const about = await this.request(connection, "overview", {});
    this.profile = about.profile;
    return about;
  }
  /** A vault has another name in a container, so the notes that changed last are compared too. */
  async checkVault(connection) {
    const { vault } = this.app;
    const about = await this.overview(connection);
    if (about.problem) return;
    const { hits } = await this.request(connection, "search", {});
    const shared = hits.filter((hit) => vault.getFileByPath(hit.path)).length;
    const isSameName = about.vault === vault.getName();
    if (isSameName ? hits.length >= 5 && !shared : shared * 2 < hits.length) {
      throw new Error(
        `That gateway serves another vault, "${about.vault}": its latest notes are not here. Check the address in the plugin's settings, or wait for them to sync.`
      );
    }
  }
  async request(to, route, query, body) {
    const parameters = new URLSearchParams({ profile: this.profile, ...query });
    const response = await (0, import_obsidian9.requestUrl)({
      url: `${to.url}/api/${route}?${parameters.toString()}`,
      headers: { authorization: `Bearer ${to.key}` },
      throw: false,
      ...body && { method: "POST", contentType: "application/json", body: JSON.stringify(body) }
    }).catch(() => {
      throw noAnswer(to.url);
    });
    const { status } = response;
    const answer = parsed(response.text);
    if (status === 200 && answer) return answer;
    if (status === 401)
      throw new Error("That key does not fit. Check it in the plugin's settings.");
    if (route === "overview" && (status === 404 || status === 200)) {
      throw new Error(
        `There is no cockpit at ${to.url}. Check the address, and that the gateway has \`cockpit = true\` in config.toml.`
      );
    }
    const { message = `${to.url} answered with status ${status}.`, code } = answer?.error ?? {};
    throw new ServerError(message, code);
  }
};
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
function noAnswer(url) {
  const advice = isPlainHttp(url) ? ` This device may also refuse plain http. ${USE_HTTPS}` : "";
  const { origin } = new URL(url);
  return new Error(`vaultos does not answer at ${origin}. Is it running, and in reach?${advice}`);
}

// src/related.ts
var RELATED = "vaultos-related";
var RelatedView = class extends import_obsidian10.ItemView {
  constructor(leaf, server) {
    super(leaf);
    this.server = server;
    this.navigation = false;
    this.attempt = 0;
    this.path = "";
    this.shown = "";
  }
  getViewType() {
    return RELATED;
  }
  getDisplayText() {
    return "Related notes";
  }
  getIcon() {
    return "waypoints";
  }
  async onOpen() {
    const { metadataCache, vault, workspace } = this.app;
    const refresh = () => void this.refresh();
    const soon = (0, import_obsidian10.debounce)(refresh, 3e3, true);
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
  async refresh() {
    const [attempt, file] = [++this.attempt, this.app.workspace.getActiveFile()];
    if (!file) this.say("Open a note to see others like it.");
    else if (file.path !== this.path) this.say(`Looking for notes like ${file.basename}…`);
    this.path = file?.path ?? "";
    if (!file) return;
    try {
      const found = await this.server.get("related", { path: file.path });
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
  say(text) {
    this.shown = "";
    this.contentEl.empty();
    this.contentEl.createEl("p", { text });
  }
  draw(title, { related: notes, warnings }) {
    const shown = JSON.stringify([title, notes, warnings]);
    if (shown === this.shown) return;
    this.say(notes.length ? `Like ${title}` : `No unlinked note is like ${title}.`);
    this.shown = shown;
    for (const { path, title: title2 } of notes) {
      const link = this.contentEl.createEl("a", { href: "#", text: title2 });
      link.createEl("small", { text: path.split("/").slice(0, -1).join("/") });
      link.addEventListener("click", (event) => {
        event.preventDefault();
        void openNote(this.app, path, "", import_obsidian10.Keymap.isModEvent(event));
      });
    }
    for (const warning of warnings) this.contentEl.createEl("p").append(withCode(warning));
  }
};

// src/rewrite.ts
var import_obsidian11 = require("obsidian");
var TAGS = { same: "span", removed: "del", added: "ins" };
var RewriteCard = class {
  constructor(app, server, selection) {
    this.app = app;
    this.server = server;
    this.selection = selection;
    this.running = "";
    // the request's id
    this.result = null;
    const card = this.card = selection.doc.body.createDiv("vaultos-rewrite");
    card.setAttrs({ role: "dialog", "aria-label": "Rewrite the selection" });
    this.input = card.createEl("input", {
      type: "text",
      placeholder: "How should it be rewritten?",
      attr: { "aria-label": "Instruction", dir: "auto" }
    });
    this.diff = card.createDiv({ cls: "vaultos-diff", attr: { tabindex: 0, dir: "auto" } });
    this.diff.setAttrs({ role: "group", "aria-label": "Changes" });
    this.status = card.createDiv({ attr: { role: "status" } });
    this.buttons = card.createDiv("vaultos-buttons");
    card.addEventListener("keydown", (event) => this.onKey(event));
    this.drawButtons();
    this.focus();
  }
  get isOpen() {
    return this.card.isConnected && !!this.card.doc.defaultView;
  }
  get hasWork() {
    return !!(this.running || this.result);
  }
  focus() {
    (this.buttons.querySelector(".vaultos-accept") ?? this.input).focus();
  }
  close() {
    this.stop();
    this.selection.release(this.hasFocus);
    this.card.remove();
  }
  get hasFocus() {
    return this.card.contains(this.card.doc.activeElement);
  }
  onKey(event) {
    if (event.key === "Escape" && !event.isComposing) this.close();
    else if (isEnter(event) && event.target === this.input) void this.request();
    else if (!(isEnter(event) && event.repeat)) return;
    event.preventDefault();
    event.stopPropagation();
  }
  drawButtons() {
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
    if (hasFocus) this.focus();
  }
  async request() {
    const { selection, server } = this;
    const instruction = this.input.value.trim();
    if (this.running || !instruction) return;
    const id = this.running = randomId();
    this.status.setText("Rewriting…");
    this.drawButtons();
    server.retry();
    try {
      await saveNotes(this.app);
      const { file, text } = selection;
      const body = { path: file.path, selection: text, instruction, ...selection.surroundings() };
      const result = await server.post(`rewrites/${id}`, body);
      if (id !== this.running) return;
      this.result = result;
      this.diff.empty();
      for (const [kind, text2] of result.diff) this.diff.createEl(TAGS[kind], { text: text2 });
      this.status.setText(result.text === text ? "The model changed nothing." : "");
    } catch (error) {
      if (id !== this.running) return;
      showError(this.status, error);
    }
    this.running = "";
    this.drawButtons();
  }
  stop() {
    if (!this.running) return;
    this.server.post(`rewrites/${this.running}/stop`).catch(() => {
    });
    this.running = "";
    this.status.setText("Stopped.");
    this.drawButtons();
  }
  accept({ text }) {
    try {
      this.selection.replace(text);
      this.close();
    } catch (error) {
      showError(this.status, `${messageOf(error)} Nothing was changed. You can copy the rewrite.`);
    }
  }
  async copy({ text }) {
    try {
      await this.card.win.navigator.clipboard.writeText(text);
      new import_obsidian11.Notice("Copied.");
    } catch (error) {
      showError(this.status, error);
    }
  }
};

// src/search.ts
var import_obsidian12 = require("obsidian");
var PAUSE_MS = 150;
var SearchModal = class extends import_obsidian12.SuggestModal {
  constructor(app, server) {
    super(app);
    this.server = server;
    this.query = "";
    this.latest = Promise.resolve([]);
    this.setPlaceholder("Describe what you are looking for");
  }
  async getSuggestions(query) {
    this.query = query;
    this.latest = this.search(query);
    return this.settled();
  }
  renderSuggestion(hit, element) {
    element.addClass("vaultos-hit");
    const { title, heading } = hit;
    element.createDiv({ text: heading && heading !== title ? `${title} › ${heading}` : title });
    const snippet = element.createEl("small");
    (hit.snippet ?? [hit.path]).forEach(
      (text, at) => snippet.createSpan({ text, cls: at % 2 ? "suggestion-highlight" : "" })
    );
  }
  onChooseSuggestion(chosen, event) {
    const pane = import_obsidian12.Keymap.isModEvent(event);
    void this.settled().then(async (hits) => {
      const hit = "key" in event && !hits.includes(chosen) ? hits[0] : chosen;
      if (hit) await openNote(this.app, hit.path, hit.heading ?? "", pane);
    });
  }
  /** The hits of the last query, whichever answer comes last. */
  async settled() {
    const { latest } = this;
    const hits = await latest;
    return latest === this.latest ? hits : this.settled();
  }
  async search(query) {
    await sleep(PAUSE_MS);
    if (query !== this.query) return [];
    try {
      await saveNotes(this.app);
      const found = await this.server.get("search", { query });
      if (query !== this.query) return [];
      const more = `These are the best ${found.hits.length}. Search in the chat's menu has the rest.`;
      const remarks = [...found.warnings, ...found.has_more ? [more] : []];
      this.setInstructions(remarks.map((purpose) => ({ command: "", purpose })));
      this.emptyStateText = "Nothing was found.";
      return found.hits;
    } catch (error) {
      this.emptyStateText = messageOf(error);
      return [];
    }
  }
};

// src/settings.ts
var import_obsidian13 = require("obsidian");
var SettingsTab = class extends import_obsidian13.PluginSettingTab {
  constructor(plugin, server) {
    super(plugin.app, plugin);
    this.server = server;
    this.edits = /* @__PURE__ */ new Map();
  }
  getSettingDefinitions() {
    const orLocal = import_obsidian13.Platform.isDesktopApp ? " Leave it empty to run vaultos on this computer." : "";
    return [
      {
        name: "Gateway address",
        desc: `An http gateway with cockpit = true.${orLocal}`,
        control: { type: "text", key: "address", placeholder: "https://laptop.example.org" }
      },
      {
        name: "Gateway key",
        desc: "It is kept in Obsidian's secret storage, and not in the vault.",
        render: (setting) => this.renderKey(setting)
      },
      {
        name: "Program",
        desc: "The full path of vaultos, if it is not found.",
        visible: import_obsidian13.Platform.isDesktopApp,
        control: { type: "text", key: "program" }
      },
      {
        name: "Device folder",
        desc: "The value of VAULTOS_HOME, if you set that in your shell.",
        visible: import_obsidian13.Platform.isDesktopApp,
        control: { type: "text", key: "home" }
      },
      {
        name: "Connection",
        desc: "These settings stay on this device.",
        render: (setting) => this.renderConnect(setting)
      }
    ];
  }
  getControlValue(key) {
    return this.edits.get(key) ?? load(this.app, key);
  }
  setControlValue(key, value) {
    this.edits.set(key, typeof value === "string" ? value : "");
  }
  hide() {
    this.apply();
    super.hide();
  }
  apply() {
    if (!this.edits.size) return;
    for (const [key, value] of this.edits) save(this.app, key, value.trim());
    this.edits.clear();
    this.server.reconnect();
  }
  renderKey(setting) {
    setting.addComponent(
      (element) => new import_obsidian13.SecretComponent(this.app, element).setValue(this.getControlValue("secret")).onChange((name) => this.setControlValue("secret", name))
    );
  }
  renderConnect(setting) {
    const status = setting.descEl.createDiv({ attr: { role: "status" } });
    const connect = async () => {
      if (this.edits.size) this.apply();
      else if (load(this.app, "address")) this.server.reconnect();
      else this.server.retry();
      status.setText("Connecting…");
      try {
        status.setText(`Connected to ${(await this.server.connect()).url}.`);
      } catch (error) {
        showError(status, error);
      }
    };
    setting.addButton((button2) => button2.setButtonText("Connect").setCta().onClick(connect));
  }
};

// src/tracking.ts
var import_commands = require("@codemirror/commands");
var import_state = require("@codemirror/state");
var import_view2 = require("@codemirror/view");
var import_obsidian14 = require("obsidian");
var MARK = import_view2.Decoration.mark({ class: "vaultos-rewriting" });
var setMark = import_state.StateEffect.define();
var marked = import_state.StateField.define({
  create: () => import_view2.Decoration.none,
  update: (marks, { changes, effects }) => effects.find((effect) => effect.is(setMark))?.value ?? marks.map(changes),
  provide: (field) => import_view2.EditorView.decorations.from(field)
});
var views = /* @__PURE__ */ new Set();
var signIn = import_view2.ViewPlugin.define((view) => {
  views.add(view);
  return { destroy: () => views.delete(view) };
});
var trackingExtension = [marked, signIn];
var TrackedSelection = class {
  constructor(view, file) {
    this.view = view;
    this.file = file;
    const { from, to } = view.state.selection.main;
    this.text = view.state.sliceDoc(from, to);
    view.dispatch({ effects: setMark.of(import_view2.Decoration.set(MARK.range(from, to))) });
  }
  static of(editor, { file }) {
    const view = [...views].find(
      ({ state }) => state.field(import_obsidian14.editorInfoField, false)?.editor === editor && state.doc.toString() === editor.getValue()
      // a table's cell has a view of its own
    );
    const { main, ranges } = view?.state.selection ?? {};
    if (view && file && !main?.empty && ranges?.length === 1) return new this(view, file);
    new import_obsidian14.Notice("Select one passage in a note's editor, and try again.");
    return null;
  }
  get doc() {
    return this.view.dom.ownerDocument;
  }
  /** The rest of the note, saved or not. Throws if the selected text is not as it was. */
  surroundings() {
    const [{ state }, { from, to }] = [this.view, this.range()];
    return { before: state.sliceDoc(0, from), after: state.sliceDoc(to) };
  }
  range() {
    const { state } = this.view;
    if (!views.has(this.view) || state.field(import_obsidian14.editorInfoField, false)?.file !== this.file) {
      throw new Error(`That pane no longer shows ${this.file.basename}.`);
    }
    const { from, to, value } = state.field(marked).iter();
    if (value && state.sliceDoc(from, to) === this.text) return { from, to };
    throw new Error("The selected text has changed since.");
  }
  /** Replaces the text as one step of undo. Throws, and changes nothing, if it is not as it was. */
  replace(insert) {
    const [{ view }, { from, to }] = [this, this.range()];
    if (!view.dom.isShown()) throw new Error(`Go back to editing ${this.file.basename} first.`);
    view.dispatch({
      changes: { from, to, insert },
      annotations: import_commands.isolateHistory.of("full"),
      scrollIntoView: true
    });
  }
  release(withFocus) {
    if (!views.has(this.view)) return;
    this.view.dispatch({ effects: setMark.of(import_view2.Decoration.none) });
    if (withFocus) this.view.focus();
  }
};

// src/main.ts
var VaultosPlugin = class extends import_obsidian15.Plugin {
  constructor() {
    super(...arguments);
    this.card = null;
  }
  onload() {
    const server = this.server = this.addChild(new Server(this.app));
    const openNote2 = this.addChild(new OpenNote(this.app));
    this.registerEditorExtension([trackingExtension, openNote2.extension]);
    this.registerView(CHAT, (leaf) => new ChatView(leaf, server, openNote2));
    this.registerView(RELATED, (leaf) => new RelatedView(leaf, server));
    this.addSettingTab(new SettingsTab(this, server));
    this.addRibbonIcon("message-square", "Chat with vaultos", () => this.openChat());
    this.addCommands();
    this.addRewriting();
  }
  onunload() {
    this.card?.close();
  }
  addCommands() {
    const add = (id, name, icon, work) => {
      const callback = () => {
        this.server.retry();
        work();
      };
      this.addCommand({ id, name, icon, callback });
    };
    add("open-chat", "Open chat", "message-square", () => this.openChat());
    add("show-related", "Show related notes", "waypoints", () => this.reveal(RELATED));
    add(
      "search",
      "Search by meaning",
      "search",
      () => new SearchModal(this.app, this.server).open()
    );
    add("capture", "Capture", "inbox", () => new CaptureModal(this.app, this.server).open());
  }
  addRewriting() {
    const [name, icon] = ["Rewrite the selection", "wand"];
    this.addCommand({
      id: "rewrite",
      name,
      icon,
      editorCheckCallback: (checking, editor, info) => {
        const isPossible = canRewrite(editor, info) || !!this.card?.isOpen;
        if (isPossible && !checking) this.rewrite(editor, info);
        return isPossible;
      }
    });
    this.registerEvent(
      this.app.workspace.on("editor-menu", (menu, editor, info) => {
        if (!canRewrite(editor, info)) return;
        menu.addItem(
          (item) => item.setTitle(name).setIcon(icon).onClick(() => this.rewrite(editor, info))
        );
      })
    );
  }
  /** Opens a card for the selection. One that holds any work is returned to, and never dropped. */
  rewrite(editor, info) {
    if (this.card?.isOpen && (this.card.hasWork || !canRewrite(editor, info))) {
      this.card.focus();
      return;
    }
    this.card?.close();
    const selection = TrackedSelection.of(editor, info);
    this.card = selection && new RewriteCard(this.app, this.server, selection);
  }
  async openChat() {
    this.server.retry();
    const { view } = await this.reveal(CHAT);
    if (view instanceof ChatView) view.focus();
  }
  async reveal(type) {
    const leaf = await this.app.workspace.ensureSideLeaf(type, "right", { active: true });
    await this.app.workspace.revealLeaf(leaf);
    return leaf;
  }
};
function canRewrite(editor, info) {
  const isReading = info instanceof import_obsidian15.MarkdownView && info.getMode() === "preview";
  return !isReading && !!info.file && !!editor.getSelection().trim();
}
