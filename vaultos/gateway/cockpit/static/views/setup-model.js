// Choosing the model, and checking it.

import { href } from "../address.js";
import { get, post, state, tell } from "../api.js";
import { action, fill, h, withCode } from "../dom.js";
import { refill } from "../redraw.js";
import { complaint, field, folded, form, option, textInput } from "./setup-form.js";

const ADDRESS = { value: "address", label: "Another address", isAddress: true };
const TAGS = { ok: ["ok", "good"], warning: ["note", "warn"], failure: ["failed", "bad"] };

export function modelSection(signal, first) {
  let [offers, chosen] = [[], undefined];
  const status = h("div");
  const outcome = h("div.outcome", { role: "status" });
  const source = h("select", { onchange: () => choose() });
  const [address, model] = [textInput({ inputmode: "url" }), textInput()];
  const key = textInput({ type: "password" });
  address.placeholder = "https://models.example.com/v1";
  const fields = {
    source: field("Provider", source, "Looking for models on this computer…"),
    address: field("Address", address, "Of a server with OpenAI's API, usually ending in /v1."),
    model: field("Model", model),
    key: field("API key", key),
  };
  const cost = h("p.notice");
  const check = h("button.primary", "Check and use");

  async function look() {
    const { local, providers } = await get("setup/models", {}, signal);
    const groups = {
      "On this computer": local.map((each) => ({ ...each, value: each.name, isLocal: true })),
      Providers: providers.map((each) => ({ ...each, value: each.name })),
      Other: [ADDRESS],
    };
    offers = Object.values(groups).flat();
    const wanted = [source.value, first.model, first.model.split("/")[0]];
    fill(
      source,
      Object.entries(groups).map(
        ([label, own]) =>
          own.length &&
          h(
            "optgroup",
            { label },
            own.map((each) => option(each.value, each.label)),
          ),
      ),
    );
    const best = offers.find((each) => each.isLocal || each.has_key) ?? offers[0];
    source.value =
      wanted.find((value) => offers.some((each) => each.value === value)) ?? best.value;
    choose();
  }

  function choose() {
    const before = chosen;
    chosen = offers.find((each) => each.value === source.value);
    const { isLocal, isAddress, has_key, needs_key } = chosen;
    if (chosen.value !== before?.value) {
      key.value = ""; // what was typed for one provider must not go to another
      const own = `${chosen.name}/`;
      model.value = first.model.startsWith(own)
        ? first.model.slice(own.length)
        : (chosen.suggestion ?? "");
    }
    fields.address.hidden = !isAddress;
    fields.model.hidden = fields.key.hidden = Boolean(isLocal);
    address.required = Boolean(isAddress);
    key.required = Boolean(needs_key && !has_key);
    model.required = !isLocal && !isAddress;
    const none = !offers.some((each) => each.isLocal);
    fields.source.advise(
      chosen.summary ?? (chosen.address && `At ${chosen.address}.`),
      none && " No model was found in Ollama, LM Studio, llama.cpp or vLLM on this computer.",
    );
    fields.model.advise(isAddress && "Leave it empty to ask the server.");
    fields.key.advise(
      has_key
        ? "A key is stored. Leave this empty to keep it."
        : `${needs_key ? "" : "Only if it needs one. "}It is kept on this computer, outside the vault, and never shown again.`,
    );
    cost.textContent = isLocal
      ? "The check asks the model for one tool call. It is free for a model that runs here."
      : "The check sends one short request, which costs money where the provider charges. In chat, the provider gets the notes that the agent reads.";
  }

  async function save(button) {
    if (!chosen) throw new Error("The providers have not been listed yet.");
    const { isLocal, isAddress, name } = chosen;
    const { is_saved, findings } = await post("setup/model", {
      model: isLocal ? name : isAddress ? model.value : `${name}/${model.value}`,
      address: isAddress ? address.value : "",
      key: key.value,
      check: button === check,
    });
    if (!is_saved) return fill(outcome, findingList(findings), complaint("Nothing was changed."));
    key.value = "";
    tell("changed");
    look().catch(() => {});
    const next = h("a.button.primary", { href: href("chat") }, "Go to chat");
    fold.open = false;
    fill(outcome, findingList(findings), h("div.actions", next, h("span.notice", "Saved.")));
    next.focus();
  }

  const init = action("button.quiet", "Add only the Agent folder", async () => {
    await post("setup/init");
    tell("changed");
    source.focus();
  });
  const actions = h(
    "div.actions",
    check,
    h("button", "Use without a check"),
    action("button.quiet", "Look again", look),
    init,
  );
  const entry = form(
    outcome,
    "Waiting for the model. One that must be loaded can take minutes.",
    save,
    Object.values(fields),
    cost,
    actions,
  );
  for (const name of ["address", "model", "key"]) fields[name].hidden = true;
  look().catch((error) => fields.source.advise(withCode(error.message)));
  const summary = h("span");
  const fold = folded(summary, entry, !first.model || Boolean(first.problem));
  const element = h("section.card", { "aria-label": "The model" }, status, fold, outcome);

  function show(about) {
    summary.textContent = about.model ? "Change the model" : "Choose a model";
    init.hidden = about.has_agent_folder;
    refill(status, describe(about));
  }
  return { element, show };
}

/** The model's card where it cannot be changed. */
export const modelStatus = ({ model, problem }) =>
  h(
    "section.card",
    { "aria-label": "The model" },
    h("div", heading(model, problem), problem && h("p.hint.bad", withCode(problem))),
  );

function heading(name, problem) {
  const [word, kind] = problem ? ["not usable", "bad"] : name ? ["set", "good"] : ["none", "warn"];
  return [
    h("h2", "Model", h("span.tag", { class: kind }, word)),
    h(
      "p",
      name
        ? [h("code", name), ` answers as ${state.profile}.`]
        : "Search works without one. Written answers need one.",
    ),
  ];
}

function describe({ model, override, problem, model_note, has_agent_folder }) {
  return [
    ...heading(override || model, problem),
    override
      ? h(
          "p.hint",
          withCode(
            "`VAULTOS_MODEL` is set, and wins over what you choose here until vaultos is started without it.",
          ),
        )
      : model && h("p.notice", `It is set in ${model_note}.`),
    problem && h("p.hint.bad", withCode(problem)),
    !has_agent_folder &&
      h(
        "p.notice",
        "Choosing one adds the folder Agent to this vault, for settings, memory and conversations. Earlier conversations move into it.",
      ),
  ];
}

const findingList = (findings) =>
  findings.length &&
  h(
    "ul.findings",
    findings.map(({ status, message, fix }) =>
      h(
        "li",
        h("span.tag", { class: TAGS[status][1] }, TAGS[status][0]),
        h("span", withCode(`${message} ${fix}`)),
      ),
    ),
  );
