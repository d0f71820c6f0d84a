// The address and key of an `http` gateway, from the device's settings.

import { type App, Platform } from "obsidian";
import { load } from "./device";
import type { Connection } from "./launcher";

export const USE_HTTPS = "Put a TLS proxy in front of the gateway, and give its https address.";

export function gateway(app: App): Connection {
  const url = cockpitUrl(load(app, "address"));
  if (Platform.isIosApp && isPlainHttp(url)) {
    throw new Error(`On iOS, Obsidian cannot show a page from a plain http address. ${USE_HTTPS}`);
  }
  const name = load(app, "secret");
  const key = (name && app.secretStorage.getSecret(name)?.trim()) ?? "";
  if (!key) throw new Error("Choose the gateway's key in the plugin's settings.");
  if (/[^ -~]/.test(key)) throw new Error("That key has characters that no gateway's key has.");
  return { url, key };
}

export function isPlainHttp(url: string): boolean {
  const { protocol, hostname } = new URL(url);
  return protocol === "http:" && !["localhost", "127.0.0.1", "[::1]"].includes(hostname);
}

function cockpitUrl(address: string): string {
  if (!address) {
    throw new Error(
      "Give the address and key of your `http` gateway in the plugin's settings. " +
        "It needs `cockpit = true`.",
    );
  }
  let url: URL | undefined;
  try {
    url = new URL(address.includes("://") ? address : `https://${address}`);
  } catch {
    // reported below
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error("The gateway's address must be like `https://laptop.example.org`.");
  }
  return `${url.origin}${url.pathname.replace(/(\/cockpit|\/v1)?\/*$/, "")}/cockpit`;
}
