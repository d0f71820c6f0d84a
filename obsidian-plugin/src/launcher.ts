// Runs `vaultos obsidian serve`, which finds or starts a cockpit and prints its address and key.

import { Platform } from "obsidian";
import type { Program } from "./program";

export interface Connection {
  url: string; // of the cockpit, with no slash at the end
  key: string;
}

const MOST_RESTARTS = 3; // in a minute
const STOPPED = [0, 15]; // exit codes after `vaultos stop`; the second is Windows's

/** Keeps one child process running, until `stop`. */
export class Launcher {
  /** The cockpit that runs or is starting. It is replaced before each call of `onChange`. */
  connection!: Promise<Connection>;
  private pending: { resolve(found: Connection): void; reject(error: Error): void } | null = null;
  private closePipe = () => {};
  private isStopped = false;
  private restarts: number[] = [];

  constructor(
    private findProgram: () => Promise<Program>,
    private vault: string,
    private onChange: () => void,
    public port = "", // kept, so that the framed page need not be loaded again
  ) {
    this.expect();
    this.start();
  }

  /** The child ends when its stdin closes, which the system also does if Obsidian crashes. */
  stop(): void {
    this.isStopped = true;
    this.closePipe();
    this.pending?.reject(new Error("The connection to vaultos was closed."));
  }

  private expect(): void {
    this.connection = new Promise((resolve, reject) => (this.pending = { resolve, reject }));
    this.connection.catch(() => {}); // nobody may be waiting
  }

  private start(): void {
    this.spawn().catch((error: Error) => this.pending?.reject(error));
  }

  private async spawn(): Promise<void> {
    if (!Platform.isDesktop) return;
    const { spawn } = await import("node:child_process");
    const { command, env, cwd } = await this.findProgram();
    if (this.isStopped) return;
    const [program = "", ...rest] = [...command, "obsidian", "serve", "--vault", this.vault];
    if (this.port) rest.push("--port", this.port);
    const child = spawn(program, rest, { env, cwd, windowsHide: true });
    let [unread, errors] = ["", ""];
    this.closePipe = () => child.stdin.destroy();
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      const lines = (unread + text).split("\n");
      unread = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith('{"url":')) this.announced(line);
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      errors = (errors + text).slice(-600);
    });
    child.on("error", (error) => {
      this.pending?.reject(new Error(`\`${program}\` could not be run: ${error.message}`));
    });
    child.on("exit", (code) => {
      if (!this.pending) return this.ended(code, errors);
      // Its last words may still be in the pipe, which a child of its own may hold open.
      const { pending } = this;
      const fail = () => pending.reject(new Error(`vaultos did not start. ${errors.trim()}`));
      child.on("close", fail);
      window.setTimeout(fail, 1000);
    });
  }

  private announced(line: string): void {
    if (this.isStopped) return;
    const found = JSON.parse(line) as Connection;
    if (!found.url) {
      this.expect();
      return this.onChange();
    }
    this.port = new URL(found.url).port;
    this.pending?.resolve(found);
    this.pending = null;
  }

  private ended(code: number | null, errors: string): void {
    if (this.isStopped) return;
    this.expect();
    this.restarts = [...this.restarts.filter((at) => at > Date.now() - 60_000), Date.now()];
    if (code !== null && STOPPED.includes(code)) {
      this.pending?.reject(new Error("vaultos was stopped."));
    } else if (this.restarts.length > MOST_RESTARTS) {
      this.pending?.reject(new Error(`vaultos keeps ending. ${errors.trim()}`));
    } else this.start();
    this.onChange();
  }
}
