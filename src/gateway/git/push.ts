import { ProxyError } from "../dialer.js";
import { explain, type GitExchange, passOn } from "./exchange.js";
import { FLUSH, GitProtocolError, PacketReader, packet } from "./pkt-line.js";
import type { PushGuard } from "./push-guard.js";
import { type ParsedPush, PUSH_CAPABILITY, readPush } from "./push-request.js";
import { refuseUpdates } from "./refusal.js";

const SERVICE = "git-receive-pack";
const OWN_CAPABILITIES = ["report-status", "delete-refs", "side-band-64k", "quiet", "atomic", "ofs-delta"];

/**
 * Lists the repository's refs to a push. Where none can be allowed they are listed as for a fetch, which a token that
 * only reads may do: git then goes on to name its refs, and each gets its reason.
 */
export async function advertiseForPush({ reply, url, remote, guard, signal }: GitExchange): Promise<void> {
  const isOpen = guard.isOpen(url);
  const { isSmart, body } = await remote.call({ service: isOpen ? SERVICE : "git-upload-pack" }, signal);
  if (!isSmart) throw new ProxyError(403, `${url} is a server of plain files, to which turnhold cannot push.`);
  const reader = new PacketReader(body);
  // The service's name.
  while (await reader.next());
  const line = await reader.next();
  // An empty repository has no line on which to name its capabilities.
  const [ref = "", named = ""] = (line?.toString("latin1") ?? `${"0".repeat(40)} capabilities^{}`).split(/[\0\n]/);
  const theirs = named.split(" ").filter((name) => PUSH_CAPABILITY.test(name));
  const offered = isOpen ? theirs : [...OWN_CAPABILITIES, ...theirs.filter((name) => name.includes("="))];
  const first = packet(Buffer.from(ref, "latin1"), ref.startsWith("ERR ") ? "" : `\0${offered.join(" ")}\n`);
  async function* advertisement(): AsyncGenerator<Buffer> {
    yield Buffer.concat([packet(`# service=${SERVICE}\n`), FLUSH, first]);
    yield* line ? reader.rest() : [FLUSH];
  }
  await passOn(reply, `application/x-${SERVICE}-advertisement`, advertisement());
}

async function refusalsOf(url: string, push: ParsedPush, guard: PushGuard): Promise<Map<string, string>> {
  const refusals = new Map<string, string>();
  const hasOptions = push.capabilities.includes("push-options");
  for (const update of push.updates) {
    const reason = await guard.refusalOfUpdate(url, update, hasOptions);
    if (reason) refusals.set(update.ref, reason);
  }
  return refusals;
}

/** Passes a push on if every ref of it is allowed. Until then the repository hears nothing of it. */
export async function receivePush({ request, reply, url, remote, guard, signal }: GitExchange): Promise<void> {
  const push = await readPush(request).catch((error: unknown) => {
    if (!(error instanceof GitProtocolError)) throw error;
    throw new ProxyError(400, guard.report({ url, reason: `turnhold cannot pass this push on: ${error.message}` }));
  });
  const refusals = await refusalsOf(url, push, guard);
  if (refusals.size > 0 || push.updates.length === 0) {
    const reasonFor = (ref: string): string =>
      refusals.get(ref) ?? "not pushed, since turnhold refused another ref. Push this one by itself";
    return refuseUpdates(request, reply, push, reasonFor);
  }
  try {
    await guard.beforeUpdates(push.updates, signal);
    const body = { bytes: push.body, length: push.length, isZipped: false };
    const answer = await remote.call({ service: SERVICE, body }, signal);
    await passOn(reply, `application/x-${SERVICE}-result`, answer.body);
  } catch (error) {
    if (reply.headersSent) throw error;
    await refuseUpdates(request, reply, push, () => explain(error, url).message);
  }
}
