import { once } from "node:events";
import { cp, mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { ClaudeHarness } from "../src/harness/claude/claude-harness.js";
import { CodexHarness } from "../src/harness/codex/codex-harness.js";
import type { HarnessKind } from "../src/protocol/settings.js";
import type { ModelAccess } from "../src/protocol/turn.js";
import { type DockerClient, read } from "../src/sandbox/docker/client.js";
import { type Side, timed } from "./measure.js";

/** Create, attach, start, and the first line from Node: the least that any new container costs. */
export function bareContainerStart(client: DockerClient, image: string): Side {
  const body = {
    Image: image,
    Entrypoint: ["node", "-e", "console.log('up'); process.stdin.resume()"],
    OpenStdin: true,
    HostConfig: { NetworkMode: "none", LogConfig: { Type: "none" } },
  };
  return async () => {
    const started = performance.now();
    const { Id } = read(
      await client.call("POST", "/containers/create", { body }),
      z.object({ Id: z.string() }),
      "create",
    );
    const socket = await client.attach(Id);
    await Promise.all([once(socket.resume(), "data"), client.call("POST", `/containers/${Id}/start`)]);
    const ms = performance.now() - started;
    socket.destroy();
    await client.call("DELETE", `/containers/${Id}`, { query: { force: "1" } });
    return ms;
  };
}

/**
 * A new harness process that resumes a one-turn conversation in an empty home and answers, with no computer, relay or
 * database. It is started by the guest's own adapter, so that its flags are no slower than a turn's.
 */
export async function bareHarnessResume(
  kind: HarnessKind,
  access: ModelAccess,
  prompt: string,
  dir: string,
): Promise<Side> {
  const cwd = join(dir, "workspace");
  const conversation = kind === "claude" ? "projects" : "sessions";
  await mkdir(cwd, { recursive: true });
  const turn = async (stateDir: string, nativeId?: string): Promise<{ ms: number; nativeId?: string }> => {
    const env = { PATH: process.env.PATH, HOME: stateDir };
    const harness = new (kind === "claude" ? ClaudeHarness : CodexHarness)({ sandboxed: true, cwd, env, stateDir });
    const request = { settings: { kind }, access, prompt, nativeId, providerTools: false };
    const result: { nativeId?: string } = {};
    const ms = await timed(async () =>
      Object.assign(result, await harness.turn(request, async () => {}, new AbortController().signal)),
    );
    await harness.close();
    return { ms, ...result };
  };
  const original = await mkdtemp(join(dir, "home-"));
  const { nativeId } = await turn(original);
  return async () => {
    const stateDir = await mkdtemp(join(dir, "home-"));
    await cp(join(original, conversation), join(stateDir, conversation), { recursive: true });
    const { ms } = await turn(stateDir, nativeId);
    await rm(stateDir, { recursive: true });
    return ms;
  };
}
