// Two system calls that Node lacks. Perl has them, starts in a millisecond or two, and is in every Debian and Ubuntu.

import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import type { Timestamp } from "../../checkpoint/format/tree.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import { SYSTEM_PATH } from "./system-path.js";

/** The call's number on each 64-bit CPU that Node runs on. On any other, -1 fails as "not implemented". */
const UTIMENSAT_BY_ARCH: Partial<Record<string, number>> = {
  x64: 280,
  arm64: 88,
  riscv64: 88,
  loong64: 88,
  ppc64: 304,
  s390x: 315,
};
const UTIMENSAT = UTIMENSAT_BY_ARCH[process.arch] ?? -1;

// -100 is AT_FDCWD, 1073741822 is UTIME_OMIT and 256 is AT_SYMLINK_NOFOLLOW.
const SET_MTIMES = String.raw`$/ = "\0"; while (<STDIN>) { chop; my ($s, $ns, $path) = split / /, $_, 3;
  my $times = pack "q4", 0, 1073741822, $s, $ns; syscall($ARGV[0] + 0, -100, $path, $times, 256) == 0 or print($!), exit 1 }`;

// 3 is SEEK_DATA, 4 is SEEK_HOLE, and error 6 is ENXIO: no more data.
const FIND_DATA = String.raw`open F, "<&=", 3 or exit 1; $at = 0; while ($start = sysseek F, $at, 3) {
  $at = sysseek F, $start, 4 or exit 1; print $start + 0, " ", $at + 0, "\n" } exit($! != 6)`;

/** A running script that is fed text, one byte per character. */
class Perl {
  readonly #input: Writable | null;
  readonly #output: Promise<string>;
  #unsent = "";

  constructor(args: string[], fd?: number) {
    // Never the whole environment: PERL5OPT or a locale could change what the script does.
    const env = { PATH: SYSTEM_PATH };
    const child = spawn("perl", ["-e", ...args], { env, stdio: ["pipe", "pipe", "ignore", fd ?? "ignore"] });
    this.#input = child.stdin;
    child.stdin?.on("error", () => {});
    this.#output = Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]).then(
      ([output, [status, signal]]) => {
        if (status === 0) return output;
        throw new Error(output || `perl ended with ${status ?? signal}`);
      },
    );
    // It may fail long before `end` is called.
    this.#output.catch(() => {});
  }

  write(input: string): void {
    this.#unsent += input;
    if (this.#unsent.length < 32 << 10) return;
    this.#input?.write(this.#unsent, "latin1");
    this.#unsent = "";
  }

  /** Its output. Rejects if perl is missing or has failed. */
  end(): Promise<string> {
    if (!this.#input?.writableEnded) this.#input?.end(this.#unsent, "latin1");
    return this.#output;
  }
}

/** Where an open file has data, as start and end offsets, or undefined if that cannot be found out. */
export async function findData(fd: number): Promise<[number, number][] | undefined> {
  const output = await new Perl([FIND_DATA], fd).end().catch(() => undefined);
  if (output === undefined) return undefined;
  return Array.from(output.matchAll(/(\d+) (\d+)/g), ([, start, end]) => [Number(start), Number(end)]);
}

/**
 * Sets mtimes to the nanosecond, following no link, while the caller gets on with other files. Node stops at the
 * microsecond, and `touch` takes a process for each time.
 */
export class MtimeSetter {
  readonly #perl = new Perl([SET_MTIMES, "--", String(UTIMENSAT)]);

  set(path: string, { seconds, nanoseconds }: Timestamp): void {
    this.#perl.write(`${seconds} ${nanoseconds} ${path}\0`);
  }

  /** Resolves once all the times are set. */
  async end(): Promise<void> {
    try {
      await this.#perl.end();
    } catch (error) {
      if (systemCodeOf(error) !== "ENOENT") {
        throw new Error(`The files' times could not be restored (${messageOf(error)}). Try again.`, { cause: error });
      }
      throw new TurnholdError(
        "dependency_missing",
        "Restoring a checkpoint needs perl, to set the files' times, and the computer has none on its PATH. " +
          "Install perl in the image, or on the host for LocalSandbox, and try again. The checkpoint is intact.",
      );
    }
  }
}
