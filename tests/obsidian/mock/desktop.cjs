// Loads the built main.js in Node, as the desktop app does, so that it starts real processes.
// Arguments: main.js, the vault, and the device's settings as JSON. Each line on stdin names a
// method of the plugin's Server. Each connection, or failure, is printed as a line of JSON.

const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");

const [main, vault, stored] = process.argv.slice(2);
const settings = JSON.parse(stored);
const anything = new Proxy(function () {}, { get: () => anything, apply: () => anything });

class Component {
  addChild = (child) => child;
}
class FileSystemAdapter {
  getBasePath = () => vault;
}
class Plugin extends Component {}
const REGISTERS = "registerEditorExtension registerView registerEvent";
for (const name of `${REGISTERS} addSettingTab addRibbonIcon addCommand`.split(" ")) {
  Plugin.prototype[name] = () => {};
}
const known = {
  Component,
  Plugin,
  FileSystemAdapter,
  Platform: { isDesktop: true, isDesktopApp: true, isMacOS: process.platform === "darwin" },
  Events: class extends require("node:events") {
    trigger = this.emit;
  },
  async requestUrl({ url, headers }) {
    const response = await fetch(url, { headers });
    return { status: response.status, text: await response.text() };
  },
};
const obsidian = new Proxy(known, { get: (_, name) => known[name] ?? function () {} });
const load = (id) =>
  id === "obsidian" ? obsidian : id.startsWith("node:") ? require(id) : anything;

const loaded = {};
new Function("module", "require", "window", readFileSync(main, "utf8"))(loaded, load, globalThis);
const plugin = new loaded.exports.default();
plugin.app = {
  vault: { adapter: new FileSystemAdapter() },
  workspace: anything,
  loadLocalStorage: (key) => settings[key.replace("vaultos-", "")],
  saveLocalStorage() {},
};
plugin.onload();

const { server } = plugin;
const print = (value) => console.log(JSON.stringify(value));
const report = () => server.connect().then(print, ({ message }) => print({ error: message }));
server.events.on("change", report);
report();
createInterface({ input: process.stdin }).on("line", (method) => server[method]());
