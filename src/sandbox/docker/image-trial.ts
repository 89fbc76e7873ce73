import { text } from "node:stream/consumers";
import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { GUEST_PROGRAM, GUEST_UID } from "../../core/layout.js";
import { LogTail } from "../log-tail.js";
import { TRY_PERL, WHY_PERL } from "../programs.js";
import { demultiplex } from "./attachment.js";
import { type DockerClient, read, reasonIn } from "./client.js";

const DESCRIBE_NODE = "process.versions.node + ' ' + (process.report.getReport().header.glibcVersionRuntime ?? '')";

/** Refuses a base that cannot run the guest, before the long part of a build. */
export async function tryBase(client: DockerClient, name: string, signal?: AbortSignal): Promise<void> {
  const { ok, output } = await runNode(client, name, ["--print", DESCRIBE_NODE], signal);
  const [version = "", glibc] = output.split(" ");
  const [major = 0, minor = 0] = version.split(".").map(Number);
  if (!ok && /exec format error/i.test(output)) {
    throw new TurnholdError(
      "image_build_failed",
      `The engine cannot run "${name}", which is for another CPU. Install emulation (on Debian and Ubuntu: apt-get ` +
        "install qemu-user-static; Docker Desktop has it), or set DOCKER_HOST to an engine with that CPU.",
    );
  }
  let problem: string | undefined;
  if (!ok) problem = `cannot run node as uid ${GUEST_UID} (${output})`;
  else if (major < 20 || (major === 20 && minor < 19)) problem = `has Node ${version}`;
  else if (!glibc) problem = "has no glibc (Alpine has musl)";
  if (!problem) return;
  throw new TurnholdError(
    "image_build_failed",
    `The base image "${name}" ${problem}. A base must bring glibc, and Node 20.19 or later on its PATH.`,
  );
}

/** Proves that the guest's user can start Node and Perl in the finished image, and that Node can read the guest. */
export async function tryImage(client: DockerClient, id: string, signal?: AbortSignal): Promise<void> {
  const { ok, output } = await runNode(client, id, ["--check", GUEST_PROGRAM], signal);
  const refusal = (message: string): TurnholdError => new TurnholdError("image_build_failed", message);
  if (!ok) throw refusal(`The guest does not start in the new image (${output}). Check the base.`);
  if (!(await runNode(client, id, TRY_PERL, signal)).ok)
    throw refusal(`The new image has no perl. ${WHY_PERL} Add it to the base.`);
}

async function runNode(
  client: DockerClient,
  image: string,
  args: string[],
  signal?: AbortSignal,
): Promise<{ ok: boolean; output: string }> {
  const body = {
    Image: image,
    Entrypoint: ["node"],
    Cmd: args,
    User: `${GUEST_UID}:${GUEST_UID}`,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: { NetworkMode: "none", ReadonlyRootfs: true, CapDrop: ["ALL"], LogConfig: { Type: "none" } },
  };
  signal?.throwIfAborted();
  const created = await client.call("POST", "/containers/create", { body });
  const { Id } = read(created, z.object({ Id: z.string() }), "create a trial container");
  const log = new LogTail();
  try {
    const stream = demultiplex(await client.attach(Id, signal), log.add);
    try {
      const started = await client.call("POST", `/containers/${Id}/start`, { signal });
      if (started.status >= 400) return { ok: false, output: reasonIn(started) };
      const [output, exit] = await Promise.all([
        text(stream),
        client.call("POST", `/containers/${Id}/wait`, { signal }),
      ]);
      const { StatusCode } = read(exit, z.object({ StatusCode: z.number() }), "wait for a trial container");
      return StatusCode === 0
        ? { ok: true, output: output.trim() }
        : { ok: false, output: `exit ${StatusCode}: ${log}` };
    } finally {
      stream.destroy();
    }
  } finally {
    await client.call("DELETE", `/containers/${Id}`, { query: { force: "1", v: "1" } });
  }
}
