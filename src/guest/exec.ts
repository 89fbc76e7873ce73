import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { resolve } from "node:path";
import type { Readable } from "node:stream";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { messageOf, TurnholdError } from "../core/errors.js";
import { WORKSPACE_DIR } from "../core/layout.js";
import { signalProcess } from "../core/processes.js";
import { mergeEnvironments } from "./environment.js";
import { OutputStream } from "./output-stream.js";
import type { ExecCall, ExecReply } from "./protocol/messages.js";

/** How long to read on after a command has exited while a background child of it still holds its output open. */
const LINGER_MS = 100;

function collect(output: Readable, maxBytes: number): { text(): string; truncated(): boolean } {
  const chunks: Buffer[] = [];
  let size = 0;
  output.on("data", (chunk: Buffer) => {
    if (size < maxBytes) chunks.push(chunk.subarray(0, maxBytes - size));
    size += chunk.length;
  });
  return { text: () => Buffer.concat(chunks).toString("base64"), truncated: () => size > maxBytes };
}

/** As a shell gives it: 128 plus the signal's number if a signal ended the process. */
export function exitCodeOf({ exitCode, signalCode }: ChildProcess): number {
  return exitCode ?? 128 + constants.signals[signalCode ?? "SIGKILL"];
}

/** Runs a command in a process group of its own, which a timeout or an abort kills whole. */
export async function exec(
  call: ExecCall,
  signal: AbortSignal,
  send: (message: { piece: string; isError: boolean }) => Promise<void>,
): Promise<ExecReply> {
  const [program = "", ...args] = call.argv;
  const cwd = resolve(WORKSPACE_DIR, call.cwd ?? ".");
  const child = spawn(program, args, { cwd, env: mergeEnvironments(process.env, call.env), detached: true });
  await once(child, "spawn").catch((error: unknown) => {
    const remedy = "Check that the program and the folder exist in the computer.";
    throw new TurnholdError(
      "invalid_request",
      `Could not start "${program}" in ${cwd} (${messageOf(error)}). ${remedy}`,
    );
  });
  const closed = once(child, "close");
  const streamOf = (output: Readable, isError: boolean): OutputStream =>
    new OutputStream(output, (piece) => send({ piece: piece.toString("base64"), isError }));
  const streams = [
    ...(call.streams ? [streamOf(child.stdout, false)] : []),
    ...(call.streamsErrors ? [streamOf(child.stderr, true)] : []),
  ];
  const stdout = call.streams ? undefined : collect(child.stdout, call.maxOutputBytes);
  const stderr = call.streamsErrors ? undefined : collect(child.stderr, call.maxOutputBytes);
  child.stdin.on("error", () => {}).end(Buffer.from(call.stdin, "base64"));

  let timedOut = false;
  const kill = (): void => signalProcess(-(child.pid as number), "SIGKILL");
  const expire = (): void => {
    timedOut = true;
    kill();
  };
  const timer = call.timeoutMs === undefined ? undefined : setTimeout(expire, call.timeoutMs);
  signal.addEventListener("abort", kill);
  if (signal.aborted) kill();
  await once(child, "exit");
  clearTimeout(timer);
  signal.removeEventListener("abort", kill);
  for (const stream of streams) stream.noteExit();
  await Promise.race([closed, sleep(LINGER_MS).then(() => setImmediate())]);
  await Promise.all(streams.map((stream) => stream.end()));

  return {
    exitCode: exitCodeOf(child),
    stdout: stdout?.text() ?? "",
    stderr: stderr?.text() ?? "",
    timedOut,
    truncated: Boolean(stdout?.truncated() || stderr?.truncated()),
  };
}
