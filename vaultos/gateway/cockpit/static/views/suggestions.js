// The list above the message box: commands after a slash, and notes after @ or [[.

import { get } from "../api.js";
import { fill, h } from "../dom.js";

const COMMAND = /^\/(\S*)$/;
const MENTION = /(?:(?<![^\s(])@(?!\s)|\[\[)([^\n@[\]|#]{0,60})$/;

/** `commands()` gives each one's name, argument and description. `changed` follows an insertion. */
export function suggestions(input, commands, changed) {
  let offered = []; // each has a label, a remark, and the text that replaces `start` to `end`
  let chosen = 0;
  let asking = null; // the request for notes, while it is on its way
  let dismissed = -1; // where the mention starts that Escape closed
  const element = h("div.suggestions", { id: "suggestions", role: "listbox", hidden: true });
  element.addEventListener("pointerdown", (event) => event.preventDefault()); // keeps the focus
  input.setAttribute("aria-controls", "suggestions");

  function offer(found, at = 0) {
    [offered, chosen] = [found, at];
    element.hidden = !found.length;
    const option = ({ label, remark }, number) => {
      const values = { id: `suggestion-${number}`, role: "option", onclick: () => take(number) };
      return h("div", { ...values, "aria-selected": String(number === at) }, label, remark);
    };
    fill(element, found.map(option), found.more && h("p", found.more));
    input.setAttribute("aria-activedescendant", found.length ? `suggestion-${at}` : "");
    element.children[at]?.scrollIntoView({ block: "nearest" });
  }

  function close() {
    asking = null;
    offer([]);
  }

  function take(at) {
    const { text, start, end } = offered[at];
    input.setRangeText(text, start, end, "end");
    changed();
  }

  function offerCommands(typed) {
    element.ariaLabel = "Commands";
    const found = commands().filter(([name]) => name.startsWith(typed.toLowerCase()));
    offer(
      found.map(([name, argument, about]) => ({
        label: h("b", `/${name} `, h("i", argument)),
        remark: h("span", about),
        text: `/${name} `,
        start: 0,
        end: input.value.length,
      })),
    );
  }

  function offerNotes(query, start, caret) {
    const end = caret + /^(\]\])? ?/.exec(input.value.slice(caret))[0].length;
    const row = ({ link, title, folder, alias }) => ({
      label: h("b", alias || title),
      remark: h("span", alias ? title : folder),
      text: `${link} `,
      start,
      end,
    });
    const own = get("mentions", { query })
      .catch(() => ({ notes: [], total: 0 }))
      .then(({ notes, total }) => {
        if (asking !== own) return;
        const rest = total - notes.length;
        asking = null;
        element.ariaLabel = "Notes";
        offer(Object.assign(notes.map(row), { more: rest && `${rest} more. Keep typing.` }));
      });
    asking = own;
  }

  function update() {
    const caret = input.selectionEnd;
    const command = COMMAND.exec(input.value);
    const mention = MENTION.exec(input.value.slice(0, caret));
    asking = null;
    if (!mention) dismissed = -1;
    if (command) offerCommands(command[1]);
    else if (mention && mention.index !== dismissed && document.activeElement === input)
      offerNotes(mention[1], mention.index, caret);
    else close();
  }

  /** Whether a key was for the list. `otherwise` is run if that proves untrue a moment later. */
  function press({ key, shiftKey }, otherwise) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    const takes = !shiftKey && (key === "Enter" || key === "Tab");
    if (asking && takes && (key === "Enter" || offered.length)) {
      const typed = input.value; // what is shown is for earlier letters
      asking.then(() => input.value === typed && (offered.length ? take(chosen) : otherwise()));
    } else if (key === "Escape" && (asking || offered.length)) {
      dismissed = MENTION.exec(input.value.slice(0, input.selectionEnd))?.index ?? -1;
      close();
    } else if (!offered.length) return false;
    else if (step) offer(offered, (chosen + step + offered.length) % offered.length);
    else if (takes && `${input.value} ` !== offered[chosen].text) take(chosen);
    else {
      if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(key)) close();
      return false;
    }
    return true;
  }

  for (const name of ["blur", "click"]) input.addEventListener(name, close);
  return { element, update, press };
}
