// Builds main.js, and gives the manifest the package's version. Both are committed, so that
// installing needs no Node. With --check, it fails if either is stale.

import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const read = (file) => readFileSync(file, "utf8");

const { outputFiles } = await build({
  entryPoints: ["src/main.ts"],
  bundle: true,
  format: "cjs",
  target: "es2021",
  charset: "utf8",
  external: ["obsidian", "@codemirror/*", "node:*"],
  supported: { "dynamic-import": false }, // Obsidian gives Node's modules only through require()
  banner: { js: "// Built from obsidian-plugin/src by `make plugin`. Do not edit." },
  write: false,
});
const [, version] = /__version__ = "(.+)"/.exec(read("../vaultos/__init__.py"));
const manifest = { ...JSON.parse(read("manifest.json")), version };
const files = {
  "main.js": outputFiles[0].text,
  "manifest.json": `${JSON.stringify(manifest, null, 2)}\n`,
};

for (const [file, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) writeFileSync(file, text);
  else if (read(file) !== text) throw new Error(`${file} is stale. Run \`make plugin\`.`);
}
