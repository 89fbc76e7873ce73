// Checkpoints of a large workspace, beside a whole archive and restic. All read from tmpfs and write to one disk.
import { createReadStream, readdirSync, rmSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { INPUTS, run } from "./inputs.js";
import { figuresOf, interleaved, timed } from "./measure.js";
import { memoryFolder } from "./memory-folder.js";
import type { Setting } from "./parts.js";
import { bound, compare, digits, printSteps } from "./report.js";
import { recordSpans } from "./spans.js";
import { Stage } from "./stage.js";

const ARCHIVE = 'tar -cf - . | gzip | tee "$0" | sha256sum && sync "$0"';

/** Each side here takes seconds, and varies little. */
const SHARE_OF_ROUNDS = 1 / 4;

async function benchCheckpoints(stage: Stage, { scratchDir, rounds }: Setting): Promise<void> {
  const [memory, program] = [memoryFolder(), await INPUTS.restic()];
  const [cwd, restored] = [join(memory, "workspace"), join(memory, "restored")];
  const [archive, repository] = [join(scratchDir, "workspace.tar.gz"), join(scratchDir, "repository")];
  await run("cp", ["-a", await INPUTS.largeWorkspace(), cwd]);
  const files = readdirSync(cwd, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
  const megabytes = files.reduce((bytes, file) => bytes + statSync(file).size, 0) / 1e6;
  console.log(`    ${digits(files.length)} files, ${digits(megabytes)} MB`);

  const env = { HOME: scratchDir, RESTIC_REPOSITORY: repository, RESTIC_PASSWORD: "bench" };
  const restic = (...args: string[]): Promise<number> => timed(() => run(program, ["-q", ...args], { cwd, env }));
  const makeArchive = (): Promise<number> => timed(() => run("sh", ["-c", ARCHIVE, archive], { cwd }));
  const takeSpans = recordSpans();
  const lastRun = (): Record<string, number> => Object.fromEntries(takeSpans());
  const steps: Record<string, Record<string, number>[]> = { first: [], edit: [] };
  const checkpointMs = (kind: string): number => {
    const { capture = Number.NaN, changes = Number.NaN, commit = Number.NaN } = lastRun();
    steps[kind]?.push({ capture, changes, commit });
    return capture + changes + commit;
  };
  const pace = { rounds: Math.ceil(rounds * SHARE_OF_ROUNDS), restMs: 200 };
  await makeArchive();

  let session = stage.session("claude");
  const first = await interleaved(pace, {
    async restic() {
      rmSync(repository, { recursive: true, force: true });
      await restic("init");
      return restic("backup", ".");
    },
    async ours() {
      await session.agent.deleteSessions({ sessionId: session.id });
      session = stage.session("claude");
      await session.upload(createReadStream(archive));
      return checkpointMs("first");
    },
  });

  // Every side edits the same file in a round, and the rounds' files are spread over the whole tree.
  let round = 0;
  const edit = (): string => `date +%N >> '${relative(cwd, files[(round * 7919) % files.length] as string)}'`;
  const stored: number[] = [];
  const edited = await interleaved(
    { ...pace, rounds: pace.rounds + 2 },
    {
      async archive() {
        round++;
        await run("sh", ["-c", edit()], { cwd });
        return makeArchive();
      },
      restic: () => restic("backup", "."),
      async ours() {
        stored.push((await session.turn(`$ ${edit()}`, "warm")).storedBytes);
        return checkpointMs("edit");
      },
    },
  );

  const restore = await interleaved(pace, {
    restic: () => restic("restore", "latest", "--target", restored).finally(() => run("rm", ["-r", restored])),
    async ours() {
      await session.turn(`$ test $(find . -type f | wc -l) = ${files.length}`, "cold");
      await session.end();
      const { start = Number.NaN } = lastRun();
      return start;
    },
  });

  const afterEdit = "Checkpoint after a one-file edit";
  compare(afterEdit, edited.ours, ["whole archive", edited.archive], { timesFaster: 15 });
  compare(afterEdit, edited.ours, ["restic", edited.restic], { timesFaster: 8 });
  printSteps("its steps", steps.edit ?? []);
  const [bytes, whole] = [figuresOf(stored.slice(1)).median, statSync(archive).size];
  const sizes = [`${digits(bytes / 1e3)} kB`, `whole archive: ${digits(whole / 1e6)} MB`];
  bound("Bytes stored by that checkpoint", (100 * bytes) / whole, "%", 1, sizes);
  compare("First checkpoint", first.ours, ["restic", first.restic], { timesFaster: 1 });
  printSteps("its steps", steps.first ?? []);
  compare("Restore, with the computer's start", restore.ours, ["restic", restore.restic], { timesFaster: 2 });
}

export default async function (setting: Setting): Promise<void> {
  const stage = await Stage.start(setting);
  await benchCheckpoints(stage, setting).finally(() => stage.close());
}
