// Draws the server's Markdown trees and diffs. Tags and addresses are checked again here.

import { href as address } from "./address.js";
import { request, state } from "./api.js";
import { h, plural } from "./dom.js";

const TAGS = new Set(
  "p div h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong s mark sup span br hr table thead tbody tr th td".split(
    " ",
  ),
);
const SAFE = /^(https?:\/\/|mailto:|obsidian:\/\/open\?)/i;
const FOLDED_FILES = 10;
const FOLDED_LINES = 400;

/** With `follow(path, heading)`, a link to a note calls that. Otherwise it opens in Obsidian. */
export function nodes(tree, follow) {
  return tree.map((node) => {
    if (typeof node === "string") return node;
    const [tag, given, ...rest] = node;
    const children = nodes(rest, follow);
    if (tag === "img") return image(given.path, rest[0] ?? "");
    if (tag === "a" && given.href.startsWith("#chat?"))
      return h("a", { href: given.href }, children);
    if (tag === "a" && SAFE.test(given.href)) return link(given, children, follow);
    const element = h(
      TAGS.has(tag) ? tag : "span",
      { class: given.class, start: given.start },
      children,
    );
    if (given.target) element.classList.add("target");
    if (given.label)
      Object.assign(element, { role: "img", ariaLabel: given.label, title: given.label });
    // Or a wide table is squeezed to a word a line before it scrolls.
    if (tag === "td" && element.textContent.length > 24) element.classList.add("long");
    return tag === "table" ? h("div.wide", { tabindex: 0 }, element) : element;
  });
}

export const prose = (tree, follow) => h("div.prose", { dir: "auto" }, nodes(tree, follow));

function link({ href, path, heading, class: kind }, children, follow) {
  if (!path)
    return h(
      "a.outside",
      { class: kind, href, title: href, target: "_blank", rel: "noopener noreferrer" },
      children,
    );
  // An obsidian:// address ends a name at "#", so only the plugin can open such a note.
  if (!follow && !state.isFramed && path.includes("#")) {
    const preview = address("search", { note: path, heading });
    return h("a", { class: kind, href: preview, title: `Preview ${path}` }, children);
  }
  if (!follow) return h("a", { class: kind, href, title: `Open ${path} in Obsidian` }, children);
  const onclick = (event) => {
    event.preventDefault();
    follow(path, heading);
  };
  return h("a", { class: kind, href, title: path, onclick }, children);
}

const images = new Map(); // so that a reply that is still streaming fetches each once

export function image(path, alt) {
  if (!images.has(path)) {
    images.set(
      path,
      request("image", { query: { path } }).then((response) => response.blob()),
    );
    setTimeout(() => images.delete(path), 30000);
  }
  const element = h("img", { alt, onload: () => URL.revokeObjectURL(element.src) });
  images.get(path).then(
    (blob) => (element.src = URL.createObjectURL(blob)),
    () => element.replaceWith(h("span.embed", alt || path)),
  );
  return element;
}

/** A unified diff, file by file. With `whole`, as for an approval, nothing is folded away. */
export function diff(text, whole = false) {
  const files = filesOf(text);
  const rest = whole ? [] : files.splice(FOLDED_FILES);
  const draw = (file) => {
    const count = (mark) => file.lines.filter((line) => line[0] === mark).length;
    const [added, removed] = [count("+"), count("-")];
    const sums = h("span.sums", added && h("ins", `+${added}`), removed && h("del", `−${removed}`));
    const drawn = rows(file.lines);
    const hidden = whole ? [] : drawn.splice(FOLDED_LINES);
    const more = h(
      "button.quiet",
      { onclick: () => more.replaceWith(h("div", hidden)) },
      `Show ${plural(hidden.length, "more line")}`,
    );
    const head = h("header", h("span.name", file.name), file.tag && h("span.tag", file.tag), sums);
    return h(
      "section",
      head,
      drawn.length && h("div.lines", { tabindex: 0 }, drawn, hidden.length && more),
    );
  };
  const others = h(
    "button.quiet",
    { onclick: () => others.replaceWith(h("div.diff", rest.map(draw))) },
    `Show ${plural(rest.length, "more file")}`,
  );
  return h("div.diff", files.map(draw), rest.length && others);
}

/** Hunks are counted out, so that a note's own "--- a/x" cannot pass for another file. */
function filesOf(text) {
  const files = [];
  let [file, old, fresh, from] = [null, 0, 0, ""];
  for (const line of text.split("\n")) {
    const hunk = /^@@ -\d+,(\d+) \+\d+,(\d+) @@/.exec(line);
    if (!line || line[0] === "\\") continue;
    if (old > 0 || fresh > 0) {
      if (line[0] !== "+") old--;
      if (line[0] !== "-") fresh--;
      if (file.lines.length || line !== " ") file.lines.push(line);
    } else if (hunk && file) {
      [old, fresh] = [+hunk[1], +hunk[2]];
      if (file.lines.length) file.lines.push("@");
    } else if (line.startsWith("move from ")) from = line.slice(10);
    else if (line.startsWith("--- ")) from = line.slice(4).replace(/^a\//, "");
    else if (line.startsWith("move to ")) {
      files.push((file = { name: `${from} → ${line.slice(8)}`, tag: "moved", lines: [] }));
    } else if (line.startsWith("+++ ")) {
      const to = line.slice(4).replace(/^b\//, "");
      const tag = to === "/dev/null" ? "deleted" : from === "/dev/null" ? "new" : "";
      if (file?.name !== `${from} → ${to}`)
        files.push((file = { name: tag === "deleted" ? from : to, tag, lines: [] }));
    } else files.push((file = { name: line, lines: [] }));
  }
  return files;
}

function rows(lines) {
  const marks = lines.map((line) => line[0]).join("");
  const partner = new Map(); // a line that replaces another shows which words differ
  for (const { index, 1: gone, 2: come } of marks.matchAll(/(-+)(\+*)/g)) {
    if (gone.length !== come.length) continue;
    for (let at = index; at < index + gone.length; at++)
      partner.set(at, at + gone.length).set(at + gone.length, at);
  }
  return lines.map((line, at) => {
    if (line === "@") return h("div.gap", "⋯");
    const tag = { "+": "ins", "-": "del" }[line[0]] ?? "div";
    return h(
      tag,
      partner.has(at) ? contrasted(line.slice(1), lines[partner.get(at)].slice(1)) : line.slice(1),
    );
  });
}

function contrasted(text, other) {
  const [own, theirs] = [text, other].map((each) => each.split(/(\s+)/));
  const most = Math.min(own.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < most && own[start] === theirs[start]) start++;
  while (end < most - start && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  if (!start && !end) return text;
  const part = (from, to) => own.slice(from, to).join("");
  return [part(0, start), h("mark", part(start, own.length - end)), part(own.length - end)];
}
