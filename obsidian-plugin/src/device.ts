// What the plugin keeps. It is all on the device: data.json syncs, and so must choose nothing.

import type { App } from "obsidian";

export interface Stored {
  address: string; // of a gateway; empty to run vaultos on this computer
  secret: string; // the name of its key in Obsidian's secret storage
  program: string;
  home: string; // VAULTOS_HOME
  profile: string; // as chosen in the chat
  capture: string; // text that is not yet saved
  captureId: string;
  page: string; // what the chat's page stores, such as its drafts, as JSON
}

export function load(app: App, name: keyof Stored): string {
  const value: unknown = app.loadLocalStorage(`vaultos-${name}`);
  return typeof value === "string" ? value : "";
}

export function save(app: App, name: keyof Stored, value: string): void {
  app.saveLocalStorage(`vaultos-${name}`, value || null);
}
