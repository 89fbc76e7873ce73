import { type ChildProcess, spawn } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { firstLine } from "../../core/first-line.js";
import { WORKSPACE_DIR } from "../../core/layout.js";
import { signalProcess } from "../../core/processes.js";
import { exitCodeOf } from "../exec.js";
import { SYSTEM_PATH } from "../files/system-path.js";
import type { KeptTrees } from "../kept-trees.js";
import { BECOME_SUBREAPER } from "../subreaper.js";

/**
 * The root of a service's tree. It reads the folder, the command and the environment, reports the command's exit code
 * on descriptor 3, and exits after the last descendant, with that one's code.
 * - Its name matches no `pkill` that is meant for the service.
 * - The command's input stays open, since many watchers exit at its end.
 * - The command's output is a real pipe, since /dev/stdout cannot be opened on one of Node's sockets.
 */
const ROOT = String.raw`${BECOME_SUBREAPER} $0 = "turnhold-keep";
  open REPORT, ">&=", 3; ($dir, $command, @env) = split /\0/, do { local $/; <STDIN> };
  pipe INPUT, UNUSED; pipe OUTPUT, WRITER; $main = fork // exit 126;
  if (!$main) {
    open STDIN, "<&INPUT"; open STDOUT, ">&WRITER"; open STDERR, ">&WRITER"; %ENV = map { split /=/, $_, 2 } @env;
    chdir $dir and exec "/bin/sh", "-c", $command; print STDERR "Cannot start in $dir: $!\n"; exit 126 }
  $SIG{$_} = sub {} for qw(CHLD HUP INT QUIT TERM USR1 USR2 PIPE); vec($output, fileno OUTPUT, 1) = 1;
  sub copy { select($ready = $output, undef, undef, shift) > 0 && sysread(OUTPUT, $bytes, 65536) && print $bytes }
  for ($| = 1; ; copy(1)) {
    while (($pid = waitpid -1, 1) > 0) {
      $code = $? & 127 ? 128 + ($? & 127) : $? >> 8; syswrite REPORT, "$code\n" if $pid == $main }
    last if $pid < 0 }
  copy(0) or last for 1 .. 16; exit $code`;

/** One start of a service's command. */
export interface Launch {
  root: ChildProcess;
  /** The command's exit code. Others of its tree may live on. Undefined if the root was killed. */
  commandEnded: Promise<number | undefined>;
  /** The exit code of the tree's last process, once all of the output has been read. */
  gone: Promise<number>;
}

interface LaunchOptions {
  command: string;
  env: NodeJS.ProcessEnv;
  onOutput(bytes: Buffer): void;
  signal: AbortSignal;
}

export async function launch(trees: KeptTrees, { command, env, onOutput, signal }: LaunchOptions): Promise<Launch> {
  const root = await trees.start(
    // Never the service's environment: PERL5OPT or a locale could change what the script does.
    () =>
      spawn("perl", ["-e", ROOT], {
        cwd: "/",
        env: { PATH: SYSTEM_PATH },
        stdio: ["pipe", "pipe", "ignore", "pipe"],
        detached: true,
      }),
    signal,
  );
  const [input, output, , report] = root.stdio as unknown as [Writable, Readable, null, Readable];
  for (const stream of [input, output, report]) stream.on("error", () => {});
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  input.end([WORKSPACE_DIR, command, ...variables].join("\0"));
  output.on("data", onOutput);
  // A root that was killed leaves its tree behind, which would keep the port.
  root.once("exit", (_, killedBy) => killedBy && signalProcess(-(root.pid as number), "SIGKILL"));
  return {
    root,
    commandEnded: firstLine(report, 16).then((line) => {
      report.resume();
      return line === undefined ? undefined : Number(line);
    }),
    gone: new Promise((resolve) => root.once("close", () => resolve(exitCodeOf(root)))),
  };
}
