import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { stripVTControlCharacters } from "node:util";
import { type Pack, pack } from "tar-stream";
import { z } from "zod";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { LogTail } from "../log-tail.js";
import type { DockerClient } from "./client.js";

export interface BuildProgress {
  /** Called with one line of text at a time. */
  onProgress?: (line: string) => void;
  signal?: AbortSignal;
}

export interface Build extends BuildProgress {
  dockerfile: string[];
  /** The context: each name in it, and its content or the host's file or folder to put there. */
  files?: Record<string, string | Buffer>;
  tag?: string;
  /** Whether RUN steps have a network. */
  network?: boolean;
  /** Such as `linux/arm64`. Default: the engine's own. */
  platform?: string;
}

const progressMessage = z.object({
  stream: z.string().optional(),
  status: z.string().optional(),
  id: z.string().optional(),
  progress: z.string().optional(),
  progressDetail: z.object({ current: z.number().optional() }).nullish(),
  errorDetail: z.object({ message: z.string() }).optional(),
  aux: z.object({ ID: z.string().optional() }).optional(),
});

/** Runs one build on the legacy builder, which needs no BuildKit session. Resolves with the image's id. */
export async function runBuild(client: DockerClient, build: Build): Promise<string> {
  const { dockerfile, files, tag, network, platform, signal } = build;
  const archive = pack();
  const context = Readable.from(archive, { objectMode: false });
  fill(archive, { ...files, Dockerfile: Buffer.from(dockerfile.join("\n")) }).catch((error: Error) =>
    context.destroy(error),
  );
  const query = {
    version: "1",
    forcerm: "1",
    ...(tag && { t: tag }),
    ...(platform && { platform }),
    ...(!network && { networkmode: "none" }),
  };
  try {
    const id = await follow(await client.stream("/build", { query, signal }, context), build);
    if (id) return id;
    throw new Error("the engine named no image");
  } catch (error) {
    signal?.throwIfAborted();
    throw new TurnholdError("image_build_failed", `The image could not be built: ${messageOf(error)}`, {
      cause: error,
    });
  } finally {
    archive.destroy();
  }
}

export async function pullImage(
  client: DockerClient,
  name: string,
  progress: BuildProgress,
  platform?: string,
): Promise<void> {
  // A name without a tag would pull every tag.
  const fromImage = /[:@][^/]*$/.test(name) ? name : `${name}:latest`;
  const query = { fromImage, ...(platform && { platform }) };
  try {
    await follow(await client.stream("/images/create", { query, signal: progress.signal }), progress);
  } catch (error) {
    progress.signal?.throwIfAborted();
    throw new TurnholdError(
      "image_build_failed",
      `The base image "${name}" is not on the engine and could not be pulled (${messageOf(error)}). ` +
        `If it needs a login, run this first: docker pull ${name}`,
      { cause: error },
    );
  }
}

/** The engine answers 200 before it begins, and reports a failure among its progress messages. */
export async function follow(response: Readable, { onProgress }: BuildProgress): Promise<string | undefined> {
  const output = new LogTail();
  let id: string | undefined;
  try {
    for await (const line of createInterface({ input: response })) {
      if (!line.trim()) continue;
      const message = progressMessage.parse(JSON.parse(line));
      if (message.errorDetail) throw new Error(`${message.errorDetail.message}\n${output}`.trim());
      id = message.aux?.ID ?? id;
      // Several a second for each layer. Docker 29 sends only the numbers, and earlier ones a drawn bar too.
      const isCount = message.progress || message.progressDetail?.current !== undefined;
      const status = isCount ? "" : [message.id, message.status].filter(Boolean).join(": ");
      const said = stripVTControlCharacters(message.stream ?? status);
      output.add(Buffer.from(said));
      for (const text of said.split(/[\r\n]+/)) if (text.trim()) onProgress?.(text.trim());
    }
  } finally {
    response.destroy();
  }
  return id;
}

async function fill(archive: Pack, files: Record<string, string | Buffer>): Promise<void> {
  for (const [name, source] of Object.entries(files)) await add(archive, name, source);
  archive.finalize();
}

async function add(archive: Pack, name: string, source: string | Buffer): Promise<void> {
  // Modes are set here, not copied: under a umask of 077 the guest's user could not read its own program.
  if (typeof source !== "string") return void archive.entry({ name, mode: 0o644 }, source).on("error", () => {});
  const entry = await stat(source);
  if (entry.isFile()) {
    const header = { name, size: entry.size, mode: entry.mode & 0o100 ? 0o755 : 0o644 };
    return pipeline(createReadStream(source, { highWaterMark: 1 << 20 }), archive.entry(header));
  }
  archive.entry({ name, type: "directory", mode: 0o755 }).on("error", () => {});
  for (const child of await readdir(source)) {
    if (child !== "node_modules") await add(archive, `${name}/${child}`, join(source, child));
  }
}
