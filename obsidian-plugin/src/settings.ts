// The settings tab.

import {
  Platform,
  type Plugin,
  PluginSettingTab,
  SecretComponent,
  type Setting,
  type SettingDefinitionItem,
} from "obsidian";
import { load, save, type Stored } from "./device";
import { showError } from "./dom";
import type { Server } from "./server";

/** Edits apply on Connect or on leaving, so that no half-typed address is sent the key. */
export class SettingsTab extends PluginSettingTab {
  private edits = new Map<keyof Stored, string>();

  constructor(
    plugin: Plugin,
    private server: Server,
  ) {
    super(plugin.app, plugin);
  }

  getSettingDefinitions(): SettingDefinitionItem[] {
    const orLocal = Platform.isDesktopApp ? " Leave it empty to run vaultos on this computer." : "";
    return [
      {
        name: "Gateway address",
        desc: `An http gateway with cockpit = true.${orLocal}`,
        control: { type: "text", key: "address", placeholder: "https://laptop.example.org" },
      },
      {
        name: "Gateway key",
        desc: "It is kept in Obsidian's secret storage, and not in the vault.",
        render: (setting) => this.renderKey(setting),
      },
      {
        name: "Program",
        desc: "The full path of vaultos, if it is not found.",
        visible: Platform.isDesktopApp,
        control: { type: "text", key: "program" },
      },
      {
        name: "Device folder",
        desc: "The value of VAULTOS_HOME, if you set that in your shell.",
        visible: Platform.isDesktopApp,
        control: { type: "text", key: "home" },
      },
      {
        name: "Connection",
        desc: "These settings stay on this device.",
        render: (setting) => this.renderConnect(setting),
      },
    ];
  }

  getControlValue(key: keyof Stored): string {
    return this.edits.get(key) ?? load(this.app, key);
  }

  setControlValue(key: keyof Stored, value: unknown): void {
    this.edits.set(key, typeof value === "string" ? value : "");
  }

  hide(): void {
    this.apply();
    super.hide();
  }

  private apply(): void {
    if (!this.edits.size) return;
    for (const [key, value] of this.edits) save(this.app, key, value.trim());
    this.edits.clear();
    this.server.reconnect();
  }

  private renderKey(setting: Setting): void {
    setting.addComponent((element) =>
      new SecretComponent(this.app, element)
        .setValue(this.getControlValue("secret"))
        .onChange((name) => this.setControlValue("secret", name)),
    );
  }

  private renderConnect(setting: Setting): void {
    const status = setting.descEl.createDiv({ attr: { role: "status" } });
    const connect = async () => {
      // A gateway's secret may have been edited in place. A local turn is not cut short for nothing.
      if (this.edits.size) this.apply();
      else if (load(this.app, "address")) this.server.reconnect();
      else this.server.retry();
      status.setText("Connecting…");
      try {
        status.setText(`Connected to ${(await this.server.connect()).url}.`);
      } catch (error) {
        showError(status, error);
      }
    };
    setting.addButton((button) => button.setButtonText("Connect").setCta().onClick(connect));
  }
}
