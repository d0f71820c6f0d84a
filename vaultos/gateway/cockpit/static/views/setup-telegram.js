// Connecting Telegram: the token, the pairing link, and what must run afterwards.

import { post, state } from "../api.js";
import { action, fill, h, icon, withCode } from "../dom.js";
import { refill } from "../redraw.js";
import { complaint, field, folded, form, option, outside, textInput } from "./setup-form.js";

const MODES = { capture: "Save them in the vault", chat: "Answer them" };
const POLL_MS = 1500;

export function telegramSection(signal, first, reload) {
  let [bots, wasConnected] = [first.bots, Boolean(first.pairing.connected)];
  let timer, drawn;
  const [status, pairing] = [h("div"), h("div.outcome", { role: "status" })];
  const outcome = h("div.outcome", { role: "status" });
  const token = textInput({ type: "password" });
  const gateway = h("select", { onchange: choose });
  const mode = h(
    "select",
    Object.entries(MODES).map((each) => option(...each)),
  );
  const profile = h(
    "select",
    option("", "The default"),
    state.about.profiles.map((name) => option(name)),
  );
  const takeOver = h("button", { hidden: true }, "Take it from that program");
  const fields = {
    gateway: field("Bot", gateway),
    token: field("Bot token", token),
    mode: field("Messages", mode, withCode("Either way, `/note` saves and `/ask` asks.")),
    profile: field("For the profile", profile),
  };
  const chosen = () => bots.find((each) => each.gateway === gateway.value);

  function choose() {
    mode.value = chosen()?.mode ?? "capture";
    profile.value = chosen()?.profile ?? "";
    // A profile that has been named can be changed here, but not unnamed.
    profile.options[0].disabled = Boolean(chosen()?.profile);
    advise();
  }

  function advise() {
    const botFather = outside("https://t.me/BotFather", "@BotFather");
    fields.token.advise(
      chosen()?.has_token
        ? "A token is stored. Leave this empty to keep it."
        : [
            "Send ",
            h("code", "/newbot"),
            " to ",
            botFather,
            ", which answers with one. It is kept on this computer, outside the vault, and never shown again.",
          ],
    );
  }

  async function connect(button) {
    const { webhook } = await post("setup/telegram", {
      token: token.value,
      gateway: gateway.value,
      mode: mode.value,
      bot_profile: profile.value,
      delete_webhook: button === takeOver,
    });
    takeOver.hidden = !webhook;
    fill(outcome, webhook && complaint(`${webhook} Make another bot, or take this one from it.`));
    if (webhook) return;
    wasConnected = false;
    await reload();
    pairing.querySelector("a")?.focus();
  }

  token.addEventListener("input", () => (takeOver.hidden = true));
  const actions = h("div.actions", h("button.primary", "Connect"), takeOver);
  const entry = form(outcome, "Asking Telegram…", connect, Object.values(fields), actions);
  const summary = h("span");
  const fold = folded(summary, entry, !first.bots.some((each) => each.owner));
  const element = h("section.card", { "aria-label": "Telegram" }, status, pairing, fold, outcome);

  function show(about) {
    const { link, connected } = about.pairing;
    bots = about.bots;
    const names = bots.map((each) => each.gateway);
    if (String(names) !== String([...gateway.options].map((each) => each.value))) {
      fill(
        gateway,
        names.map((name) => option(name)),
      );
      choose();
    }
    advise();
    fields.gateway.hidden = bots.length < 2;
    summary.textContent = bots.some((each) => each.owner) ? "Change the bot" : "Connect a bot";
    fold.hidden = Boolean(link);
    // The token stays in its field until then, so that a second try need not paste it again.
    if (connected && !wasConnected) [token.value, fold.open] = ["", false];
    wasConnected = Boolean(connected);
    refill(status, describe(about));
    // Drawn only when it differs, or the code could not be selected and copied.
    const text = JSON.stringify(about.pairing);
    if (text !== drawn) refill(pairing, progress(about.pairing, reload));
    drawn = text;
    clearTimeout(timer);
    if (link) timer = setTimeout(() => signal.aborted || reload(), POLL_MS);
  }
  choose();
  return { element, show };
}

function describe({ bots, serve_is_running }) {
  const ready = bots.filter((each) => each.owner && each.has_token && each.is_enabled);
  const [word, kind] = !ready.length
    ? ["not connected", ""]
    : !serve_is_running
      ? ["not running", "warn"]
      : ready.some((each) => each.error)
        ? ["failing", "bad"]
        : ["running", "good"];
  const advice =
    "The bot works only while `vaultos serve` runs for this vault. Run that in a terminal, or `vaultos service install` to keep it running. Until then, Telegram holds messages for 24 hours.";
  return [
    h("h2", "Telegram", h("span.tag", { class: kind }, word)),
    !ready.length && h("p", "Save thoughts, ask questions and get briefings on your phone."),
    ready.map(({ gateway, bot, owner, mode, error }) => [
      h(
        "p",
        `${bot ? `@${bot}` : `The gateway ${gateway}`} ${mode === "capture" ? "saves" : "answers"} the messages of ${owner}.`,
      ),
      serve_is_running && error && h("p.hint.bad", withCode(error)),
    ]),
    ready.length && !serve_is_running && h("p.hint", withCode(advice)),
  ];
}

function progress({ link, code, bot, connected, error }, reload) {
  if (error) return complaint(error);
  if (connected)
    return connected.remarks.length
      ? connected.remarks.map((each) => h("p.hint", withCode(each)))
      : h("p.notice", `Connected. @${connected.bot} has sent you a first message.`);
  const open = link && outside(link, [`Open @${bot}`, icon("out")]);
  open?.classList.add("button", "primary");
  return (
    link && [
      h(
        "p",
        "Open the bot and press Start. Or, on your phone, send ",
        `@${bot} `,
        h("code", `/start ${code}`),
      ),
      h("p.notice", "Whoever does so in the next ten minutes becomes its owner. Waiting…"),
      h(
        "div.actions",
        open,
        action("button", "Cancel", () => post("setup/telegram/cancel").then(reload)),
      ),
    ]
  );
}
