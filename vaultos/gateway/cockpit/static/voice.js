// Recording a question, and playing a reply.

import { request, send, state } from "./api.js";
import { complain, iconButton } from "./dom.js";

const TAP_MS = 350; // a shorter press leaves it listening, until the next
const LONGEST_MS = 10 * 60 * 1000;

const player = new Audio();
let speaking;

export function hush() {
  speaking?.abort();
  player.pause();
}

/** Each part is fetched while the one before it plays. `button` shows that it speaks. */
export async function say(text, button) {
  hush();
  const { signal } = (speaking = new AbortController());
  const fetchPart = async (part) => {
    const response = await send("say", { text, part }, signal);
    return { sound: await response.blob(), parts: +response.headers.get("x-parts") };
  };
  button.ariaPressed = "true";
  try {
    for (let part = 0, next = fetchPart(0); next;) {
      const { sound, parts } = await next;
      next = ++part < parts ? fetchPart(part) : null;
      next?.catch(() => {}); // it is awaited, or was aborted
      await play(sound, signal);
    }
  } catch (error) {
    const isBlocked = error.name === "NotAllowedError";
    complain(
      isBlocked
        ? new Error("This browser plays sound only after a tap. Press “Read aloud”.")
        : error,
    );
  } finally {
    button.ariaPressed = "false";
  }
}

function play(sound, signal) {
  signal.throwIfAborted();
  const address = (player.src = URL.createObjectURL(sound));
  return new Promise((resolve, reject) => {
    player.onended = resolve;
    player.onerror = () => reject(new Error("This browser cannot play the sound that came."));
    signal.addEventListener("abort", () => reject(signal.reason));
    player.play().catch(reject);
  }).finally(() => URL.revokeObjectURL(address));
}

/** The record button: hold it, or tap it to start and to stop. Escape discards the recording. */
export function microphone({ heard, status, signal }) {
  const button = iconButton("mic", "Hold to talk");
  let [take, pressedAt] = [null, 0];

  async function record(own) {
    if (state.about.speech.hear) throw new Error(state.about.speech.hear);
    if (!navigator.mediaDevices)
      throw new Error("A browser allows the microphone only over https, or on localhost.");
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
      const isMissing = error.name === "NotFoundError";
      throw new Error(
        isMissing
          ? "No microphone was found."
          : "The microphone is blocked. Allow it in this site's settings.",
      );
    });
    try {
      if (own.isOver) return null; // released while the browser asked for permission
      const [recorder, chunks] = [new MediaRecorder(stream), []];
      recorder.ondataavailable = (event) => chunks.push(event.data);
      recorder.start(250);
      button.ariaPressed = "true";
      status("Listening…");
      const timer = setTimeout(() => end(), LONGEST_MS);
      await new Promise((resolve) => {
        recorder.onstop = resolve;
        own.stop = () => recorder.stop();
      });
      clearTimeout(timer);
      return own.isDiscarded || !chunks.length ? null : new Blob(chunks, { type: chunks[0].type });
    } finally {
      for (const track of stream.getTracks()) track.stop();
      button.ariaPressed = "false";
    }
  }

  async function begin() {
    hush();
    try {
      const body = await record((take = {}));
      if (!body) return;
      status("Writing it down…");
      const { text } = await (await request("hear", { method: "POST", body })).json();
      if (!text) throw new Error("No words were heard. Hold the button while you speak.");
      await heard(text);
    } catch (error) {
      complain(error);
    } finally {
      take = null;
      status("");
    }
  }

  function end(isDiscarded = false) {
    if (take && !take.isOver) Object.assign(take, { isOver: true, isDiscarded }).stop?.();
  }

  function press(event) {
    if (take) return end();
    pressedAt = event.timeStamp;
    begin();
  }

  const release = (event) => event.timeStamp - pressedAt > TAP_MS && end();
  const byKey = (work) => (event) => {
    if (event.key !== " " && event.key !== "Enter") return;
    event.preventDefault();
    if (!event.repeat) work(event);
  };
  button.classList.add("mic");
  button.ariaPressed = "false";
  button.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    button.setPointerCapture(event.pointerId);
    press(event);
  });
  button.addEventListener("pointerup", release);
  button.addEventListener("pointercancel", release);
  button.addEventListener("keydown", byKey(press));
  button.addEventListener("keyup", byKey(release));
  button.addEventListener("click", (event) => event.detail || press(event)); // a screen reader's
  button.addEventListener("contextmenu", (event) => event.preventDefault());
  addEventListener("keydown", (event) => event.key === "Escape" && end(true), { signal });
  signal.addEventListener("abort", () => {
    end(true);
    hush();
  });
  return button;
}
