import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { type DockerClient, read, reasonIn } from "./client.js";

const ICC = "com.docker.network.bridge.enable_icc";
const DEVICE = "com.docker.network.bridge.name";
const OURS = "turnhold.network";

const networks = z.array(
  z.object({
    Name: z.string(),
    Driver: z.string(),
    Internal: z.boolean(),
    Options: z.record(z.string(), z.string()).nullish(),
    Labels: z.record(z.string(), z.string()).nullish(),
    IPAM: z.object({ Config: z.array(z.object({ Subnet: z.string().optional() })).nullish() }),
  }),
);

/** One bridge per range, shared by every sandbox on the engine that asks for that range. */
export function bridgeName(subnet: string | undefined): string {
  return subnet ? `turnhold-isolated-${subnet.replace("/", "-")}` : "turnhold-isolated";
}

/** Creates the bridge unless it is there. One that would let computers reach each other is refused, never used. */
export async function ensureBridge(client: DockerClient, subnet?: string, signal?: AbortSignal): Promise<void> {
  const name = bridgeName(subnet);
  const octets = subnet?.split(/[./]/).map(Number);
  const body = {
    Name: name,
    Driver: "bridge",
    CheckDuplicate: true,
    Labels: { [OURS]: "isolated" },
    // Before Docker 25 two racing creations can both take one name. They cannot both take one device.
    Options: { [ICC]: "false", [DEVICE]: `thold${octets ? Buffer.from(octets).toString("hex") : "0"}` },
    ...(subnet && { IPAM: { Config: [{ Subnet: subnet }] } }),
  };
  for (let attempt = 1; !(await hasBridge(client, subnet, signal)); attempt++) {
    const reply = await client.call("POST", "/networks/create", { body, signal });
    if (reply.status === 201) return;
    // A race is lost with any of several errors, and its winner may not be listed yet.
    if (attempt < 6) await sleep(50 * 2 ** attempt, undefined, { signal });
    else {
      throw new TurnholdError(
        "sandbox_unavailable",
        `Docker failed to create the network "${name}": ${reasonIn(reply)}. Set subnet to a range that is free.`,
      );
    }
  }
}

async function hasBridge(client: DockerClient, subnet?: string, signal?: AbortSignal): Promise<boolean> {
  const name = bridgeName(subnet);
  const reply = await client.call("GET", "/networks", { query: { filters: JSON.stringify({ name: [name] }) }, signal });
  const found = read(reply, networks, "list its networks").filter(({ Name }) => Name === name);
  const [bridge, twin] = found;
  if (!bridge) return false;
  const asAsked =
    bridge.Driver === "bridge" &&
    !bridge.Internal &&
    bridge.Options?.[ICC] === "false" &&
    bridge.Labels?.[OURS] === "isolated" &&
    (!subnet || bridge.IPAM.Config?.some(({ Subnet }) => Subnet === subnet));
  if (asAsked && !twin) return true;
  throw new TurnholdError(
    "sandbox_unavailable",
    `The Docker network "${name}" exists with other settings than turnhold's. Remove it with: docker network rm ${name}`,
  );
}
