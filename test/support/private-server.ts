import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serverAccount } from "../../src/db/embedded/account.js";
import { eventually } from "./agents.js";
import { sparePort } from "./spare-port.js";

// The server stops when this script's stdin closes, which it also does when the run is killed.
const SUPERVISOR = `signal=$1; shift; "$@" & read -r _; kill -$signal $!; wait`;

/** A folder and a loopback port for a server that, like Postgres and PgBouncer, refuses to run as root. */
export async function privateServer() {
  const [dir, port, account] = [mkdtempSync(join(tmpdir(), "turnhold-server-")), await sparePort(), serverAccount()];
  const options = { ...account, cwd: dir, env: { PATH: `${process.env.PATH}:/usr/sbin`, HOME: dir } };
  const own = (path) => account && chownSync(path, account.uid, account.gid);
  own(dir);
  let halt = async () => {};
  return {
    dir,
    port,
    write(name, text) {
      writeFileSync(join(dir, name), text, { mode: 0o600 });
      own(join(dir, name));
    },
    run: (program, ...args) => execFileSync(program, args, { ...options, stdio: "pipe" }),
    /** In place of any that was started before. `signal` is the one that stops it at once. */
    async start(signal, ...command) {
      await halt();
      const child = spawn("sh", ["-c", SUPERVISOR, "sh", signal, ...command], {
        ...options,
        stdio: ["pipe", "ignore", "ignore"],
      });
      const exited = once(child, "exit");
      halt = async () => {
        child.stdin.end();
        await exited;
      };
      await eventually(async () => {
        const socket = connect(port, "127.0.0.1");
        await once(socket, "connect").finally(() => socket.destroy());
      });
    },
    async stop() {
      await halt();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
