import type { IncomingMessage, ServerResponse } from "node:http";
import { z } from "zod";
import { systemCodeOf } from "../../core/errors.js";
import type { LfsBatchReply } from "../../core/git-gateway.js";
import { shapeOf } from "../../core/json-shape.js";
import { ProxyError } from "../dialer.js";
import { type GitExchange, passOn } from "./exchange.js";
import { LFS_BATCH_SIZE, type LfsAnswer, LfsClient, type LfsObject, LfsServerError } from "./lfs-client.js";
import { LfsRefusal } from "./lfs-connections.js";
import { drain } from "./refusal.js";
import { bodyOf } from "./request-body.js";

const MAX_BATCH_BYTES = 64 * 1024;
/** Zod reports on every element before it looks at their number. */
const MAX_BATCH_VALUES = 10 * LFS_BATCH_SIZE;

const batchSchema = z.object({
  operation: z.enum(["download", "upload"]),
  ref: z.object({ name: z.string().max(1024) }).nullish(),
  objects: z.array(z.object({ oid: z.string().regex(/^[\da-f]{64}$/), size: z.int().min(0) })).max(LFS_BATCH_SIZE),
});

async function readBatch(request: IncomingMessage): Promise<z.output<typeof batchSchema>> {
  let text = "";
  for await (const piece of bodyOf(request).bytes) {
    text += piece.toString("latin1");
    if (text.length > MAX_BATCH_BYTES) throw new ProxyError(413, `A batch can have ${LFS_BATCH_SIZE} objects.`);
  }
  try {
    if (shapeOf(text).values > MAX_BATCH_VALUES) throw new RangeError("too many values");
    return batchSchema.parse(JSON.parse(Buffer.from(text, "latin1").toString()));
  } catch {
    throw new ProxyError(422, `That is no batch of at most ${LFS_BATCH_SIZE} LFS objects.`);
  }
}

function answerWith(reply: ServerResponse, status: number, body: LfsBatchReply | { message: string }): void {
  reply.writeHead(status, { "content-type": "application/vnd.git-lfs+json" }).end(JSON.stringify(body));
}

function explainLfs(error: unknown, url: string): ProxyError {
  if (error instanceof ProxyError) return error;
  const isKnown = error instanceof LfsServerError || error instanceof LfsRefusal;
  const cause = isKnown ? error.message : (systemCodeOf(error) ?? "the connection ended");
  // Never 401, which would have git-lfs ask for a password.
  const status = error instanceof LfsServerError && error.status === 404 ? 404 : isKnown ? 403 : 502;
  return new ProxyError(status, `turnhold could not use the LFS server of ${url}: ${cause}`);
}

/** Tells the client of an error in the form that it reads. */
async function answering({ request, reply, url }: GitExchange, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (reply.headersSent) throw error;
    const { status, message } = explainLfs(error, url);
    await drain(request);
    answerWith(reply, status, { message });
  }
}

async function withClient(
  { url, token, signal }: GitExchange,
  ref: string | undefined,
  work: (client: LfsClient) => Promise<void>,
): Promise<void> {
  const client = new LfsClient({ repository: url, token: await token(), ref, signal });
  await work(client).finally(() => client.close());
}

/** A push names its ref before it sends its objects, so the rule for pushes decides on these too. */
async function checkUpload({ url, guard }: GitExchange, ref: string | undefined): Promise<void> {
  const reason = ref
    ? await guard.refusalOfRef(url, ref)
    : guard.report({ url, reason: "turnhold takes LFS objects only for a ref that may be pushed" });
  if (reason) throw new ProxyError(403, reason);
}

const keyOf = (operation: string, url: string, { oid, size }: LfsObject): string =>
  `${operation} ${url} ${oid} ${size}`;

/** What the server offers stays on the host, since it holds credentials. The client is sent to the gateway instead. */
function offerOf(
  base: string,
  operation: "download" | "upload",
  object: LfsObject,
  answer: LfsAnswer | undefined,
): LfsBatchReply["objects"][number] {
  if (!answer || answer.error) {
    const code = answer?.error?.code === 404 ? 404 : 422;
    const message =
      code === 404 ? "The server does not have the object." : `The server refused the object (${answer?.error?.code}).`;
    return { ...object, error: { code, message } };
  }
  const href = `${base}/info/lfs/objects/${object.oid}/${object.size}`;
  return { ...object, authenticated: true, ...(answer.actions?.[operation] && { actions: { [operation]: { href } } }) };
}

/** The batch API of LFS, for git-lfs and for the guest's stand-in. */
export function lfsBatch(exchange: GitExchange): Promise<void> {
  const { request, reply, url, base, lfsOffers } = exchange;
  return answering(exchange, async () => {
    const { operation, ref: named, objects } = await readBatch(request);
    const ref = named?.name;
    if (operation === "upload") await checkUpload(exchange, ref);
    await withClient(exchange, ref, async (client) => {
      const answers = await client.batch(operation, objects);
      for (const object of objects) {
        const answer = answers.get(object.oid);
        if (answer) lfsOffers.keep(keyOf(operation, url, object), { answer, ref });
      }
      const offers = objects.map((object) => offerOf(base, operation, object, answers.get(object.oid)));
      answerWith(reply, 200, { transfer: "basic", objects: offers });
    });
  });
}

function objectAt(path: string): LfsObject {
  const [oid = "", size] = path.split("/").slice(-2);
  return { oid, size: Number(size) };
}

export function lfsDownload(exchange: GitExchange): Promise<void> {
  const { reply, url, path, lfsOffers } = exchange;
  const object = objectAt(path);
  const offer = lfsOffers.take(keyOf("download", url, object));
  return answering(exchange, () =>
    withClient(exchange, offer?.ref, async (client) => {
      const content = client.download(object, offer?.answer);
      // Until the first piece has come, an error can still be told.
      const first = await content.next();
      async function* whole(): AsyncGenerator<Uint8Array> {
        if (!first.done) yield first.value;
        yield* content;
      }
      await passOn(reply.setHeader("content-length", object.size), "application/octet-stream", whole());
    }),
  );
}

export function lfsUpload(exchange: GitExchange): Promise<void> {
  const { request, reply, url, path, guard, lfsOffers, signal } = exchange;
  const object = objectAt(path);
  const offer = lfsOffers.take(keyOf("upload", url, object));
  return answering(exchange, async () => {
    await checkUpload(exchange, offer?.ref);
    await guard.beforeEffect(signal);
    await withClient(exchange, offer?.ref, async (client) => {
      await client.upload(object, bodyOf(request).bytes, offer?.answer);
    });
    await drain(request);
    reply.writeHead(200).end();
  });
}
