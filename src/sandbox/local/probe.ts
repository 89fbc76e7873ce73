import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { messageOf } from "../../core/errors.js";
import { LogTail } from "../log-tail.js";
import { TRY_PERL, WHY_PERL } from "../programs.js";
import { findBubblewrap, launch } from "./bubblewrap.js";
import { localOptionsSchema } from "./options.js";

export type LocalProbe = { ok: true; description: string } | { ok: false; reason: string; missing?: "bubblewrap" };

const TIMEOUT_MS = 30_000;
const INSTALL = "Run: turnhold setup (or: sudo apt-get install bubblewrap)";

/** Starts Node and Perl in a real sandbox, and gives the reason and remedy if that fails. Never rejects. */
export async function probeLocal(): Promise<LocalProbe> {
  if (process.platform !== "linux") {
    return { ok: false, reason: "The local sandbox needs Linux. On this system, start Docker and use DockerSandbox." };
  }
  const bwrap = findBubblewrap();
  if (!bwrap) return { ok: false, reason: `bubblewrap is not installed. ${INSTALL}`, missing: "bubblewrap" };
  try {
    const { stdout } = await promisify(execFile)(bwrap, ["--version"], { env: {}, timeout: TIMEOUT_MS });
    const [version = "", major, minor] = /(\d+)\.(\d+)\S*/.exec(stdout) ?? [];
    if (Number(major) === 0 && Number(minor) < 8) {
      const reason = `bubblewrap ${version} is too old: --size and --disable-userns need 0.8. Upgrade it, or put conda-forge's first on PATH.`;
      return { ok: false, reason };
    }
    const failure = await trial(bwrap);
    if (failure === undefined) return { ok: true, description: `bubblewrap ${version} at ${bwrap}` };
    if (failure.includes("spawnSync perl"))
      return { ok: false, reason: `perl is not in /usr/bin. ${WHY_PERL} Install it.` };
    return { ok: false, reason: `bubblewrap cannot make a sandbox here (${failure}). ${remedyFor(failure, bwrap)}` };
  } catch (error) {
    return { ok: false, reason: `bubblewrap could not be started: ${messageOf(error)}` };
  }
}

async function trial(bwrap: string): Promise<string | undefined> {
  const settings = localOptionsSchema.parse({});
  const { child, stdout, stderr, info } = launch({ bwrap, settings, files: [], nodeArgs: TRY_PERL });
  const log = new LogTail();
  stderr.on("data", log.add);
  stdout.resume();
  info.resume();
  const timer = setTimeout(() => child.kill("SIGKILL"), TIMEOUT_MS);
  await once(child, "close").finally(() => clearTimeout(timer));
  return child.exitCode === 0 ? undefined : String(log) || `it ended with ${child.exitCode ?? child.signalCode}`;
}

function sysctl(name: string): string | undefined {
  const path = `/proc/sys/${name.replaceAll(".", "/")}`;
  return existsSync(path) ? readFileSync(path, "utf8").trim() : undefined;
}

function remedyFor(failure: string, bwrap: string): string {
  if (/execvp|shared librar/.test(failure)) {
    return `This Node (${process.execPath}) needs files from outside /usr. Use one from nodejs.org, nvm, conda or your distribution.`;
  }
  if (sysctl("user.max_user_namespaces") === "0") {
    return "User namespaces are off. Run: sudo sysctl -w user.max_user_namespaces=15000";
  }
  if (sysctl("kernel.unprivileged_userns_clone") === "0") {
    return "User namespaces are for root only. Run: sudo sysctl -w kernel.unprivileged_userns_clone=1";
  }
  if (sysctl("kernel.apparmor_restrict_unprivileged_userns") === "1") {
    return (
      `AppArmor restricts user namespaces. Give ${bwrap} a profile with the rule "userns,", ` +
      "or run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
    );
  }
  return "It needs user namespaces and a /proc of its own, which containers usually forbid. Run on the host, or use DockerSandbox.";
}
