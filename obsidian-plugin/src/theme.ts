// Obsidian's theme, as the page's CSS variables.

const VARIABLES = {
  "--side": "--background-secondary",
  "--raised": "--background-primary",
  "--wash": "--background-modifier-hover",
  "--line": "--background-modifier-border",
  "--edge": "--background-modifier-border-hover",
  "--ink": "--text-normal",
  "--soft": "--text-muted",
  "--faint": "--text-muted", // --text-faint is too pale to read
  "--accent": "--text-accent",
  "--on-accent": "--background-primary",
  "--good": "--text-success",
  "--bad": "--text-error",
  "--warn": "--text-warning",
  "--mark": "--text-highlight-bg",
  "--sans": "--font-interface",
  "--serif": "--font-text",
  "--mono": "--font-monospace",
};

export function themeOf(element: HTMLElement) {
  const style = element.win.getComputedStyle(element);
  const read = (name: string) => style.getPropertyValue(name).trim();
  const mapped = Object.entries(VARIABLES).map(([own, name]) => [own, read(name)] as const);
  const paper = backgroundOf(element) || read("--background-primary");
  return {
    scheme: element.doc.body.hasClass("theme-dark") ? "dark" : "light",
    variables: { ...Object.fromEntries(mapped), "--paper": paper },
  };
}

/** The first opaque colour behind an element. A sidebar's differs from a tab's. */
function backgroundOf(element: HTMLElement | null): string {
  if (!element) return "";
  const colour = element.win.getComputedStyle(element).backgroundColor;
  return /^rgba|\//.test(colour) ? backgroundOf(element.parentElement) : colour;
}
