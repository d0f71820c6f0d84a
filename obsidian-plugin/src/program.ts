// Finds the vaultos program. An app that is started from the desktop lacks the shell's PATH.

import { Platform } from "obsidian";

export interface Program {
  command: string[];
  env: Record<string, string | undefined>;
  cwd: string;
}

const MISSING =
  "vaultos was not found on this computer. Install it with `pipx install` or `uv tool install`, " +
  "as its manual says, and run `vaultos obsidian install` in this vault. " +
  "Or give its path in the plugin's settings.";

/** The program in the settings, else the one that installed the plugin, else one in a usual place. */
export async function findProgram(chosen: string, chosenHome: string): Promise<Program> {
  if (!Platform.isDesktop) throw new Error(MISSING);
  const { readFile, stat } = await import("node:fs/promises");
  const { homedir } = await import("node:os");
  const { default: path } = await import("node:path");
  const { default: process } = await import("node:process");

  const cwd = homedir(); // not the vault, as Windows looks for programs in the working folder
  const expand = (given: string) =>
    given.replace(/^"(.*)"$/, "$1").replace(/^~(?=[\\/])/, () => cwd);
  const isFile = async (file: string) =>
    path.isAbsolute(file) && !!(await stat(file).catch(() => null))?.isFile();
  const env = { ...process.env, ...(chosenHome ? { VAULTOS_HOME: expand(chosenHome) } : {}) };

  const record = await readFile(path.join(recordFolder(env, cwd), "obsidian.json"), "utf8")
    .then((text) => JSON.parse(text) as Partial<Program> | null)
    .catch(() => null);
  const found = (...command: string[]) => ({ command, env: { ...env, ...record?.env }, cwd });

  if (chosen) {
    if (await isFile(expand(chosen))) return found(expand(chosen));
    throw new Error(`There is no program at \`${chosen}\`. Give its full path in the settings.`);
  }
  if (record?.command?.[0] && (await isFile(record.command[0]))) return found(...record.command);
  for (const folder of [...(process.env.PATH ?? "").split(path.delimiter), ...usual(env, cwd)]) {
    const file = path.join(folder, Platform.isWin ? "vaultos.exe" : "vaultos");
    if (await isFile(file)) return found(file);
  }
  throw new Error(MISSING);
}

/** Where `vaultos obsidian install` says how to run it. */
function recordFolder(env: Program["env"], home: string): string {
  if (env.VAULTOS_HOME) return env.VAULTOS_HOME;
  if (Platform.isWin) return `${env.LOCALAPPDATA ?? `${home}/AppData/Local`}/vaultos`;
  return `${home}/${Platform.isMacOS ? "Library/Application Support" : ".config"}/vaultos`;
}

/** Where pipx, uv, Homebrew, MacPorts and Scoop put programs. */
function usual(env: Program["env"], home: string): string[] {
  const own = [env.PIPX_BIN_DIR, env.UV_TOOL_BIN_DIR, env.XDG_BIN_HOME, `${home}/.local/bin`];
  const shared = Platform.isWin
    ? [`${home}/pipx/venvs/vaultos/Scripts`, `${home}/scoop/shims`]
    : ["/opt/homebrew/bin", "/usr/local/bin", "/opt/local/bin", "/home/linuxbrew/.linuxbrew/bin"];
  return [...own, ...shared].filter((folder) => folder !== undefined);
}
