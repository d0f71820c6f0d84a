// Small helpers for the plugin's own elements.

/** vaultos's messages put commands between backticks. */
export function withCode(text: string): DocumentFragment {
  return createFragment((fragment) => {
    text.split(/`([^`]+)`/).forEach((part, at) => {
      if (at % 2) fragment.createEl("code", { text: part });
      else fragment.appendText(part);
    });
  });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function showError(parent: HTMLElement, error: unknown, retry?: () => void): void {
  parent.empty();
  const alert = parent.createEl("p", { cls: "vaultos-error", attr: { role: "alert" } });
  alert.append(withCode(messageOf(error)));
  if (retry) button(parent, "Try again", retry);
}

export function button(parent: HTMLElement, text: string, work: () => unknown): HTMLButtonElement {
  const element = parent.createEl("button", { text, type: "button" });
  element.addEventListener("click", () => void work());
  return element;
}

/** Whether this is a plain Enter, and not one that ends an input method's composing. */
export function isEnter(event: KeyboardEvent): boolean {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing;
}

/** Not `randomUUID`, which needs a secure context. */
export function randomId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
