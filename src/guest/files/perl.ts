// Two system calls that Node lacks. Perl has them, starts in a millisecond or two, and is in every Debian and Ubuntu.
import { spawn } from "node:child_process";
import { lstatSync, lutimesSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import type { Timestamp } from "../../protocol/checkpoint/tree.js";
import { native } from "./paths.js";

const UTIMENSAT: Partial<Record<string, number>> = { x64: 280, arm64: 88, riscv64: 88, loong64: 88 };

// -100 is AT_FDCWD, 1073741822 is UTIME_OMIT and 256 is AT_SYMLINK_NOFOLLOW.
const SET_MTIMES = String.raw`$/ = "\0"; while (<STDIN>) { chop; my ($s, $ns, $path) = split / /, $_, 3;
  my $times = pack "q4", 0, 1073741822, $s, $ns; syscall($ARGV[0] + 0, -100, $path, $times, 256) == 0 or exit 1 }`;

// 3 is SEEK_DATA, 4 is SEEK_HOLE, and error 6 is ENXIO: no more data.
const FIND_DATA = String.raw`open F, "<&=", 3 or exit 1; $at = 0; while ($start = sysseek F, $at, 3) {
  $at = sysseek F, $start, 4 or exit 1; print $start + 0, " ", $at + 0, "\n" } exit($! != 6)`;

/** The program's output, or undefined if it is missing or fails. */
function run(program: string, args: string[], input: Iterable<Buffer>, fd?: number): Promise<string | undefined> {
  return new Promise((resolve) => {
    // Never the whole environment: PERL5OPT or a locale could change what the program does.
    const env = { PATH: process.env.PATH ?? "/usr/bin:/bin" };
    const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "ignore", fd ?? "ignore"] });
    let output = "";
    child.on("error", () => resolve(undefined));
    child.on("close", (status) => resolve(status === 0 ? output : undefined));
    child.stdout?.on("data", (piece: Buffer) => {
      output += piece.toString("latin1");
    });
    if (child.stdin) pipeline(input, child.stdin).catch(() => {});
  });
}

/** Where an open file has data, as start and end offsets, or undefined if that cannot be found out. */
export async function findData(fd: number): Promise<[number, number][] | undefined> {
  const output = await run("perl", ["-e", FIND_DATA], [], fd);
  if (output === undefined) return undefined;
  return Array.from(output.matchAll(/(\d+) (\d+)/g), ([, start, end]) => [Number(start), Number(end)]);
}

type Stamped = [path: string, mtime: Timestamp];

function* batched(items: Iterable<Stamped>, format: (item: Stamped) => string): Generator<Buffer> {
  let text = "";
  for (const item of items) {
    text += format(item);
    if (text.length < 32 << 10) continue;
    yield Buffer.from(text, "latin1");
    text = "";
  }
  yield Buffer.from(text, "latin1");
}

const nanosecondsOf = ({ seconds, nanoseconds }: Timestamp): bigint => seconds * 1_000_000_000n + BigInt(nanoseconds);

function decimalOf(mtime: Timestamp): string {
  const total = nanosecondsOf(mtime);
  const digits = String(total < 0n ? -total : total).padStart(10, "0");
  return `${total < 0n ? "-" : ""}${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

/** Sets mtimes to the nanosecond, following no link. With neither perl nor GNU touch, to the microsecond. */
export async function setMtimes(items: () => Iterable<Stamped>): Promise<void> {
  const call = UTIMENSAT[process.arch];
  const lines = batched(items(), ([path, { seconds, nanoseconds }]) => `${seconds} ${nanoseconds} ${path}\0`);
  if (call && (await run("perl", ["-e", SET_MTIMES, String(call)], lines)) !== undefined) return;

  const inexact: Stamped[] = [];
  for (const [path, mtime] of items()) {
    // As a string, since Node takes a negative number to mean now.
    lutimesSync(native(path), 0, decimalOf(mtime));
    if (lstatSync(native(path), { bigint: true }).mtimeNs !== nanosecondsOf(mtime)) inexact.push([path, mtime]);
  }
  const pairs = batched(inexact, ([path, mtime]) => `@${decimalOf(mtime)}\0${path}\0`);
  if (inexact.length > 0) await run("xargs", ["-0", "-n2", "-P4", "touch", "-chm", "-d"], pairs);
}
