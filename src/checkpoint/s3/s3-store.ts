import { randomUUID, subtle } from "node:crypto";
import type { Readable } from "node:stream";
import type { S3 } from "@aws-sdk/client-s3";
import { abortable } from "../../core/abort.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import { CheckpointStore } from "../store.js";
import { openClient } from "./client.js";
import { type S3CheckpointStoreOptions, type S3Settings, s3OptionsSchema } from "./options.js";

/** @internal */
export const S3_LOCATION = "s3://";

/** The SDK does not repeat a request whose answer broke off in its body. */
const MAX_BROKEN_ANSWERS = 4;

const s3CodeOf = (error: unknown): string | undefined => (error instanceof Error ? error.name : undefined);

interface S3Object {
  Bucket: string;
  Key: string;
}

async function openRange(
  s3: S3,
  object: S3Object,
  start: number,
  length: number,
  abortSignal: AbortSignal,
): Promise<AsyncIterable<Buffer> | Buffer[] | undefined> {
  try {
    const Range = `bytes=${start}-${start + Math.max(length, 1) - 1}`;
    const { Body, ContentRange } = await s3.getObject({ ...object, Range }, { abortSignal });
    const body = Body as Readable;
    if (ContentRange ? ContentRange.startsWith(`bytes ${start}-`) : start === 0) return body;
    // The wrong bytes would be taken for a damaged pack.
    body.destroy();
    throw new Error("the service, or a proxy before it, ignored the range that was asked for");
  } catch (error) {
    if (s3CodeOf(error) === "NoSuchKey") return undefined;
    if (s3CodeOf(error) === "InvalidRange") return [];
    throw error;
  }
}

/**
 * Keeps the bytes of checkpoints in an S3 bucket, instead of in Postgres. It needs the package `@aws-sdk/client-s3`.
 *
 * @example
 * const store = new S3CheckpointStore({ bucket: "my-checkpoints", prefix: "production", region: "eu-west-1" });
 * const coder = new ClaudeAgent({ id: "coder", db, sandbox, checkpoints: { store } });
 */
export class S3CheckpointStore extends CheckpointStore {
  /** Without the endpoint, since replicas may know one service by different names. */
  readonly location: string;
  override readonly shared = true;
  override readonly repeatablePut = true;
  /** @internal */
  override readonly probeBytes = 1;
  readonly #settings: S3Settings;
  #client: Promise<S3> | undefined;
  #checked = false;

  constructor(options: S3CheckpointStoreOptions) {
    super();
    this.#settings = parse(s3OptionsSchema, options, "invalid_settings", "Invalid S3CheckpointStore");
    this.location = S3_LOCATION + [this.#settings.bucket, ...this.#settings.prefix].join("/");
  }

  put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    return this.#use(key, signal, async (s3, object, abortSignal) => {
      const ChecksumSHA256 = Buffer.from(await subtle.digest("SHA-256", bytes)).toString("base64");
      // No condition: a put whose answer was lost is repeated, with the same bytes.
      await s3.putObject({ ...object, Body: bytes, ChecksumSHA256 }, { abortSignal });
    });
  }

  get(key: string, range: { start: number; length: number }, signal: AbortSignal): Promise<Uint8Array | undefined> {
    return this.#use(key, signal, async (s3, object, abortSignal) => {
      const bytes = Buffer.allocUnsafe(range.length);
      let done = 0;
      for (let broken = 1; ; broken++) {
        const body = await openRange(s3, object, range.start + done, range.length - done, abortSignal);
        if (!body) return undefined;
        try {
          for await (const chunk of body) done += chunk.copy(bytes, done);
          return bytes.subarray(0, done);
        } catch (cause) {
          if (broken < MAX_BROKEN_ANSWERS && !abortSignal.aborted) continue;
          throw new Error(`${broken} answers broke off: ${messageOf(cause)}`, { cause });
        }
      }
    });
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    return this.#use(key, signal, async (s3, object, abortSignal) => {
      await s3.deleteObject(object, { abortSignal }).catch((error: unknown) => {
        // Some services, unlike AWS, complain of a key that is not there.
        if (s3CodeOf(error) !== "NoSuchKey") throw error;
      });
    });
  }

  override async check(signal: AbortSignal): Promise<void> {
    if (this.#checked) return;
    const key = `check/${randomUUID()}`;
    let verb = "write to";
    try {
      await this.put(key, Buffer.of(0), signal);
      verb = "delete from";
      await this.delete(key, signal);
      // Without s3:ListBucket, AWS answers for a missing key as it does for a forbidden one.
      verb = "read from";
      await this.get(key, { start: 0, length: 1 }, signal);
      this.#checked = true;
    } catch (cause) {
      signal.throwIfAborted();
      if (cause instanceof TurnholdError) throw cause;
      throw new TurnholdError(
        "checkpoint_store_failed",
        `Could not ${verb} ${this.location} (${messageOf(cause)}). Check the bucket, its region and the credentials, ` +
          "which need s3:PutObject, s3:GetObject, s3:DeleteObject and s3:ListBucket.",
        { cause },
      );
    }
  }

  async #use<Result>(
    key: string,
    signal: AbortSignal,
    work: (s3: S3, object: S3Object, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    signal.throwIfAborted();
    const object = { Bucket: this.#settings.bucket, Key: [...this.#settings.prefix, this.nameOf(key)].join("/") };
    this.#client ??= openClient(this.#settings);
    const stop = new AbortController();
    const working = this.#client.then((s3) => work(s3, object, stop.signal));
    try {
      // The SDK heeds no signal while it looks for credentials.
      return await abortable(working, signal);
    } catch (error) {
      stop.abort();
      throw error;
    }
  }
}
