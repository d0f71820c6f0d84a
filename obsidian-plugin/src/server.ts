// The connection to vaultos, and calls to the cockpit's routes.

import { type App, Component, Events, FileSystemAdapter, Platform, requestUrl } from "obsidian";
import { load, save } from "./device";
import { gateway, isPlainHttp, USE_HTTPS } from "./gateway";
import { type Connection, Launcher } from "./launcher";
import { findProgram } from "./program";

export interface NoteLink {
  path: string;
  title: string;
}

type Values = Record<string, string>;

const PATIENCE_MS = 30_000;

export class ServerError extends Error {
  constructor(
    message: string,
    readonly code = "",
  ) {
    super(message);
  }
}

/** `events` has "change", when the connection has gone, and "profile". */
export class Server extends Component {
  readonly events = new Events();
  private connection: Promise<Connection> | null = null;
  private launcher: Launcher | null = null;
  private hasFailed = false;
  private isUnloaded = false;
  private port = "";

  constructor(private app: App) {
    super();
  }

  onload(): void {
    // A phone comes back from sleep, or finds its network.
    const retryGateway = () => !this.launcher && this.retry();
    this.registerDomEvent(window, "online", retryGateway);
    this.registerDomEvent(document, "visibilitychange", retryGateway);
    this.registerDomEvent(window, "pagehide", () => this.launcher?.stop());
  }

  onunload(): void {
    this.isUnloaded = true;
    this.launcher?.stop();
  }

  get profile(): string {
    return load(this.app, "profile");
  }

  set profile(name: string) {
    if (name === this.profile) return;
    save(this.app, "profile", name);
    this.events.trigger("profile");
  }

  /** A failure stands until `retry`, so that no pane starts what the person has stopped. */
  connect(): Promise<Connection> {
    if (!this.connection) {
      const opening = (this.connection = this.open());
      opening.catch(() => (this.hasFailed ||= this.connection === opening));
    }
    return this.connection;
  }

  retry(): void {
    if (this.hasFailed) this.reconnect();
  }

  /** Starts afresh, with the settings as they are now. */
  reconnect(): void {
    this.port = this.launcher?.port ?? this.port;
    this.launcher?.stop();
    this.launcher = null;
    this.changed();
  }

  async get<T>(route: string, query: Values): Promise<T> {
    return this.request<T>(await this.connect(), route, query);
  }

  async post<T>(route: string, body: Values = {}): Promise<T> {
    return this.request<T>(await this.connect(), route, {}, body);
  }

  private changed(): void {
    [this.connection, this.hasFailed] = [null, false];
    this.events.trigger("change");
    // Even with no pane open, so that a failure is known and can be retried.
    if (this.launcher) void this.connect().catch(() => {});
  }

  private async open(): Promise<Connection> {
    if (this.isUnloaded) throw new Error("The plugin is switched off.");
    const { adapter } = this.app.vault;
    const isLocal = Platform.isDesktopApp && !load(this.app, "address");
    if (isLocal && adapter instanceof FileSystemAdapter) {
      const find = () => findProgram(load(this.app, "program"), load(this.app, "home"));
      this.launcher ??= new Launcher(find, adapter.getBasePath(), () => this.changed(), this.port);
      const connection = await this.launcher.connection;
      await this.overview(connection);
      return connection;
    }
    const connection = gateway(this.app);
    const silence = new Promise<never>((_, reject) =>
      window.setTimeout(() => reject(noAnswer(connection.url)), PATIENCE_MS),
    );
    await Promise.race([this.checkVault(connection), silence]);
    return connection;
  }

  /** Checks the key, and leaves a profile that has gone. */
  private async overview(connection: Connection) {
    type Overview = { vault: string; profile: string; problem?: string };
    const about = await this.request<Overview>(connection, "overview", {});
    this.profile = about.profile;
    return about;
  }

  /** A vault has another name in a container, so the notes that changed last are compared too. */
  private async checkVault(connection: Connection): Promise<void> {
    const { vault } = this.app;
    const about = await this.overview(connection);
    if (about.problem) return; // no note can be read, and the chat says why
    const { hits } = await this.request<{ hits: NoteLink[] }>(connection, "search", {});
    const shared = hits.filter((hit) => vault.getFileByPath(hit.path)).length;
    const isSameName = about.vault === vault.getName();
    if (isSameName ? hits.length >= 5 && !shared : shared * 2 < hits.length) {
      throw new Error(
        `That gateway serves another vault, "${about.vault}": its latest notes are not here. ` +
          "Check the address in the plugin's settings, or wait for them to sync.",
      );
    }
  }

  private async request<T>(
    to: Connection,
    route: string,
    query: Values,
    body?: Values,
  ): Promise<T> {
    const parameters = new URLSearchParams({ profile: this.profile, ...query });
    const response = await requestUrl({
      url: `${to.url}/api/${route}?${parameters.toString()}`,
      headers: { authorization: `Bearer ${to.key}` },
      throw: false,
      ...(body && { method: "POST", contentType: "application/json", body: JSON.stringify(body) }),
    }).catch(() => {
      throw noAnswer(to.url);
    });
    const { status } = response;
    const answer = parsed(response.text);
    if (status === 200 && answer) return answer as T;
    if (status === 401)
      throw new Error("That key does not fit. Check it in the plugin's settings.");
    if (route === "overview" && (status === 404 || status === 200)) {
      throw new Error(
        `There is no cockpit at ${to.url}. Check the address, and that the gateway has ` +
          "`cockpit = true` in config.toml.",
      );
    }
    const { message = `${to.url} answered with status ${status}.`, code } = answer?.error ?? {};
    throw new ServerError(message, code);
  }
}

function parsed(text: string): { error?: { message?: string; code?: string } } | null {
  try {
    return JSON.parse(text) as object | null;
  } catch {
    return null; // such as a proxy's own page
  }
}

function noAnswer(url: string): Error {
  const advice = isPlainHttp(url) ? ` This device may also refuse plain http. ${USE_HTTPS}` : "";
  const { origin } = new URL(url);
  return new Error(`vaultos does not answer at ${origin}. Is it running, and in reach?${advice}`);
}
