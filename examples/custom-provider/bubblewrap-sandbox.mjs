import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { totalmem } from "node:os";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { computerIdOf, computerLayout, Sandbox, TurnholdError } from "turnhold";

// No other process can find these computers, and they end with this one. So this process is the engine.
const engine = { id: `bubblewrap:${randomUUID()}`, memoryBytes: totalmem() };
const computers = new Map();

// A user namespace would only disguise root: the agent could still read root's files under /usr.
const NOBODY = { uid: 65534, gid: 65534 };
const hostUser = process.geteuid() === 0 ? NOBODY : {};

function bubblewrapArguments({ command, cwd, env, uid, folders, files }) {
  return [
    ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--uid", uid, "--gid", uid],
    ["--new-session", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--info-fd", 3],
    ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"].map((path) => ["--ro-bind-try", path, path]),
    folders.map(({ path, bytes, mode }) => ["--perms", mode, "--size", bytes, "--tmpfs", path]),
    files.map(({ source, link, target }) => (link ? ["--symlink", link, target] : ["--ro-bind", source, target])),
    ["--ro-bind", process.execPath, command[0], "--remount-ro", "/dev", "--remount-ro", "/", "--clearenv"],
    Object.entries(env).map(([name, value]) => ["--setenv", name, value]),
    ["--chdir", cwd, command],
  ]
    .flat(2)
    .map(String);
}

/** The processes of a pid namespace that could still run. */
function runningIn(pidNamespace) {
  return readdirSync("/proc").filter((pid) => {
    try {
      const isInside = /^\d+$/.test(pid) && readlinkSync(`/proc/${pid}/ns/pid`) === pidNamespace;
      return isInside && !/^State:\t[TtZ]/m.test(readFileSync(`/proc/${pid}/status`, "utf8"));
    } catch {
      // It has ended, or is another user's.
      return false;
    }
  });
}

function signal(pid, name) {
  try {
    process.kill(Number(pid), name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

function live(id) {
  const computer = computers.get(id);
  if (computer && computer.status.state !== "stopped") return computer;
  throw new TurnholdError("computer_lost", `The computer ${id} is not running. Create another.`);
}

/** @type {import("turnhold").SandboxProvider} */
export const provider = {
  kind: "bubblewrap",
  hasNetwork: false,
  engine: async () => engine,

  async create(identity) {
    const id = computerIdOf(identity);
    if (!computers.has(id)) computers.set(id, { status: { ...identity, id, state: "created" }, frozen: new Set() });
  },

  async find(id) {
    return computers.has(id) ? { ...computers.get(id).status } : undefined;
  },

  async connect(id) {
    const computer = live(id);
    if (computer.status.state !== "created") throw new TurnholdError("computer_busy", `The computer ${id} is in use.`);
    const child = spawn("bwrap", bubblewrapArguments(computerLayout()), {
      ...hostUser,
      env: { PATH: process.env.PATH },
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    computer.status.state = "running";
    let log = "";
    child.stderr.on("data", (bytes) => {
      log = (log + bytes).slice(-2000);
    });
    const stream = Duplex.from({ readable: child.stdout, writable: child.stdin }).on("error", () => {});
    computer.ended = once(child, "close")
      .then(([code]) => `bwrap ended with ${code}: ${JSON.stringify(log)}`, String)
      .finally(() => {
        computer.status.state = "stopped";
      });
    // Bubblewrap names the computer's first process and its pid namespace, or says nothing if it could not start.
    computer.info = text(child.stdio[3]).then((json) => json && JSON.parse(json));
    if (!(await computer.info)) throw new Error(await computer.ended);
    return { stream, postMortem: async () => ({ outOfMemory: false, detail: await computer.ended }) };
  },

  async pause(id) {
    const computer = live(id);
    const pidNamespace = `pid:[${(await computer.info)["pid-namespace"]}]`;
    // A process may fork before its signal lands, so look again until none is left.
    for (let round = 0; round < 200; round++) {
      const running = runningIn(pidNamespace);
      if (running.length === 0) {
        live(id).status.state = "paused";
        return true;
      }
      for (const pid of running) {
        computer.frozen.add(pid);
        signal(pid, "SIGSTOP");
      }
      await sleep(5);
    }
    await this.resume(id);
    return false;
  },

  async resume(id) {
    const { frozen, status } = live(id);
    // Only these: a process that was stopped before the pause has to stay so.
    for (const pid of frozen) signal(pid, "SIGCONT");
    frozen.clear();
    status.state = "running";
  },

  async destroy(id) {
    const computer = computers.get(id);
    const info = await computer?.info;
    // With the first process of a pid namespace, the kernel ends all the others.
    if (info && computer.status.state !== "stopped") signal(info["child-pid"], "SIGKILL");
    await computer?.ended;
    if (computers.get(id) === computer) computers.delete(id);
  },
};

/** Runs each computer under bubblewrap. README.md says what that isolates, and what it does not. */
export class BubblewrapSandbox extends Sandbox {
  constructor() {
    super(provider);
  }
}
