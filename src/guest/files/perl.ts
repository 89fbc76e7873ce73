// Two system calls that Node lacks. Perl has them, starts in a millisecond or two, and is in every Debian and Ubuntu.
import { spawn } from "node:child_process";
import { lstatSync, lutimesSync } from "node:fs";
import type { Writable } from "node:stream";
import type { Timestamp } from "../../checkpoint/format/tree.js";
import { HOME_DIR } from "../../core/layout.js";
import { native } from "./paths.js";

const UTIMENSAT_BY_ARCH: Partial<Record<string, number>> = { x64: 280, arm64: 88, riscv64: 88, loong64: 88 };
const UTIMENSAT = UTIMENSAT_BY_ARCH[process.arch];

// -100 is AT_FDCWD, 1073741822 is UTIME_OMIT and 256 is AT_SYMLINK_NOFOLLOW.
const SET_MTIMES = String.raw`$/ = "\0"; while (<STDIN>) { chop; my ($s, $ns, $path) = split / /, $_, 3;
  my $times = pack "q4", 0, 1073741822, $s, $ns; syscall($ARGV[0] + 0, -100, $path, $times, 256) == 0 or exit 1 }`;

// 3 is SEEK_DATA, 4 is SEEK_HOLE, and error 6 is ENXIO: no more data.
const FIND_DATA = String.raw`open F, "<&=", 3 or exit 1; $at = 0; while ($start = sysseek F, $at, 3) {
  $at = sysseek F, $start, 4 or exit 1; print $start + 0, " ", $at + 0, "\n" } exit($! != 6)`;

/** Without HOME's folders: a program there is the agent's own, and may be only half restored. */
const SYSTEM_PATH = (process.env.PATH ?? "/usr/bin:/bin")
  .split(":")
  .filter((dir) => !dir.startsWith(`${HOME_DIR}/`))
  .join(":");

/** A running program that is fed text, one byte per character. */
class Program {
  readonly #input: Writable | null;
  readonly #output: Promise<string | undefined>;
  #unsent = "";

  constructor(program: string, args: string[], fd?: number) {
    // Never the whole environment: PERL5OPT or a locale could change what the program does.
    const env = { PATH: SYSTEM_PATH };
    const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "ignore", fd ?? "ignore"] });
    this.#input = child.stdin;
    child.stdin?.on("error", () => {});
    this.#output = new Promise((resolve) => {
      let output = "";
      child.on("error", () => resolve(undefined));
      child.on("close", (status) => resolve(status === 0 ? output : undefined));
      child.stdout?.on("data", (piece: Buffer) => {
        output += piece.toString("latin1");
      });
    });
  }

  write(text: string): void {
    this.#unsent += text;
    if (this.#unsent.length < 32 << 10) return;
    this.#input?.write(this.#unsent, "latin1");
    this.#unsent = "";
  }

  /** Its output, or undefined if it is missing or has failed. */
  end(): Promise<string | undefined> {
    if (!this.#input?.writableEnded) this.#input?.end(this.#unsent, "latin1");
    return this.#output;
  }
}

/** Where an open file has data, as start and end offsets, or undefined if that cannot be found out. */
export async function findData(fd: number): Promise<[number, number][] | undefined> {
  const output = await new Program("perl", ["-e", FIND_DATA], fd).end();
  if (output === undefined) return undefined;
  return Array.from(output.matchAll(/(\d+) (\d+)/g), ([, start, end]) => [Number(start), Number(end)]);
}

const nanosecondsOf = ({ seconds, nanoseconds }: Timestamp): bigint => seconds * 1_000_000_000n + BigInt(nanoseconds);

function decimalOf(mtime: Timestamp): string {
  const total = nanosecondsOf(mtime);
  const digits = String(total < 0n ? -total : total).padStart(10, "0");
  return `${total < 0n ? "-" : ""}${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

/** Sets mtimes to the nanosecond, following no link, while the caller gets on with other files. */
export class MtimeSetter {
  readonly #perl = UTIMENSAT ? new Program("perl", ["-e", SET_MTIMES, String(UTIMENSAT)]) : undefined;

  set(path: string, { seconds, nanoseconds }: Timestamp): void {
    this.#perl?.write(`${seconds} ${nanoseconds} ${path}\0`);
  }

  /** Waits for it to finish. False if perl is missing or has failed. */
  async end(): Promise<boolean> {
    return (await this.#perl?.end()) !== undefined;
  }
}

/** Exact with GNU touch, at a process for each time that Node cannot set. Otherwise right to the microsecond. */
export async function setMtimesWithoutPerl(items: Iterable<[path: string, mtime: Timestamp]>): Promise<void> {
  const touch = new Program("xargs", ["-0", "-r", "-n2", "-P4", "touch", "-chm", "-d"]);
  const inexact: string[] = [];
  try {
    for (const [path, mtime] of items) {
      // As a string, since Node takes a negative number to mean now.
      lutimesSync(native(path), 0, decimalOf(mtime));
      const { mtimeNs } = lstatSync(native(path), { bigint: true });
      if (mtimeNs !== nanosecondsOf(mtime)) inexact.push(`@${decimalOf(mtime)}\0${path}\0`);
    }
    // Only now, or a hard link's other name would undo what touch had done.
    for (const pair of inexact) touch.write(pair);
  } finally {
    await touch.end();
  }
}
