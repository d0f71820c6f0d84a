// Images that wait to go with a message: chosen, pasted or dropped.

import { state } from "../api.js";
import { complain, fill, h, iconButton } from "../dom.js";

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST = 4; // so many of this size fit into one request
const LARGEST = 4 * 2 ** 20;
const LONGEST_SIDE = 2048; // of one that is scaled down

const waiting = new Map(); // by profile, as a draft is

export function pictures(changed) {
  if (!waiting.has(state.profile)) waiting.set(state.profile, []);
  const held = waiting.get(state.profile);
  const tray = h("div.tray");
  const chooser = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
  chooser.addEventListener("change", () => {
    add([...chooser.files]);
    chooser.value = "";
  });

  function draw() {
    fill(
      tray,
      held.map((picture, at) => {
        const src = URL.createObjectURL(picture.blob);
        const remove = iconButton("close", `Remove ${picture.name}`, () => {
          held.splice(at, 1);
          draw();
          changed();
        });
        const onload = () => URL.revokeObjectURL(src);
        return h("div", h("img", { src, alt: picture.name, onload }), remove);
      }),
    );
  }

  function hold(...more) {
    held.push(...more);
    draw();
    changed();
  }

  async function add(files) {
    for (const file of files) {
      try {
        const blob = await fitted(file);
        if (held.length >= MOST) throw new Error(`A message takes ${MOST} images at most.`);
        hold({ name: file.name, blob, url: await dataUrl(blob) });
      } catch (error) {
        complain(error);
      }
    }
  }

  function take() {
    const taken = held.splice(0);
    draw();
    return taken;
  }

  draw();
  const button = [iconButton("image", "Attach an image", () => chooser.click()), chooser];
  return { tray, button, add, hold, take, count: () => held.length };
}

/** Converts a photo that is too large, or in a format that no model takes, as a phone's may be. */
async function fitted(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not an image that this browser can read. Try a PNG or JPEG.`);
  });
  if (TYPES.includes(file.type) && file.size <= LARGEST) return file;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas", { width, height });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "white"; // JPEG has no transparency
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.88));
}

function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
