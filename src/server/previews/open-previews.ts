import { TurnholdError } from "../../core/errors.js";
import { previewDigest } from "../../core/preview-domain.js";
import { onBehalfOf } from "../../db/connection/requester.js";
import type { Database } from "../../db/database.js";
import { findPreview, PREVIEW_NOTICE, type PreviewTarget } from "../../sessions/previews.js";
import { STRANGERS } from "../http/allowance.js";

/** How often a preview in use is read again, in case a notice was lost, and one that is not in use is forgotten. */
const REVIEW_MS = 30_000;

export const previewNotFound = (): TurnholdError =>
  new TurnholdError("preview_not_found", "This link has expired, was revoked, or never existed. Ask for a new one.");

/** What a replica keeps for a preview while it is in use. */
export interface PreviewInUse {
  readonly isIdle: boolean;
  /** Ends all that it has open. */
  close(reason: TurnholdError): void;
}

interface Entry<Open> {
  /** Its latest reading. Each waits for the one before, so that an old answer never replaces a newer. */
  read: Promise<void>;
  open?: Open;
  timer?: NodeJS.Timeout;
}

/** Finds previews by token, with no query for one that is in use, and closes each when it expires or is revoked. */
export class OpenPreviews<Open extends PreviewInUse> {
  readonly #db: Database;
  readonly #open: (target: PreviewTarget) => Open;
  readonly #entries = new Map<string, Entry<Open>>();
  readonly #unsubscribe: () => void;
  #closed: TurnholdError | undefined;

  constructor(db: Database, open: (target: PreviewTarget) => Open) {
    this.#db = db;
    this.#open = open;
    this.#unsubscribe = db.subscribe((notice) => {
      if (notice === undefined) for (const digest of this.#entries.keys()) this.#readAgain(digest);
      else if (notice.startsWith(PREVIEW_NOTICE)) this.#readAgain(notice.slice(PREVIEW_NOTICE.length));
    });
  }

  async find(token: string): Promise<Open> {
    if (this.#closed) throw this.#closed;
    const digest = previewDigest(token);
    let entry = this.#entries.get(digest);
    if (!entry) {
      // Listed before it is read, so that a revocation in the meantime is not missed.
      entry = { read: Promise.resolve() };
      this.#entries.set(digest, entry);
      onBehalfOf(STRANGERS, () => this.#readAgain(digest));
    }
    await entry.read;
    if (entry.open) return entry.open;
    throw this.#closed ?? previewNotFound();
  }

  close(reason: TurnholdError): void {
    this.#closed = reason;
    this.#unsubscribe();
    for (const digest of this.#entries.keys()) this.#forget(digest, reason);
  }

  #readAgain(digest: string): void {
    const entry = this.#entries.get(digest);
    if (!entry) return;
    entry.read = entry.read.then(() => this.#read(digest, entry));
    entry.read.catch(() => {});
  }

  async #read(digest: string, entry: Entry<Open>): Promise<void> {
    const isListed = (): boolean => this.#entries.get(digest) === entry;
    const found = await findPreview(this.#db, digest).catch((error: unknown) => {
      // It may have been revoked, so it does not stay open.
      if (isListed()) this.#forget(digest, new TurnholdError("database_unavailable", "The link cannot be checked."));
      throw error;
    });
    if (!isListed()) return;
    if (!found) return this.#forget(digest, previewNotFound());
    const open = entry.open ?? this.#open(found);
    entry.open = open;
    clearTimeout(entry.timer);
    const review = (): void => (open.isIdle ? this.#forget(digest, previewNotFound()) : this.#readAgain(digest));
    entry.timer = setTimeout(review, Math.min(Math.ceil(found.remainingMs), REVIEW_MS)).unref();
  }

  #forget(digest: string, reason: TurnholdError): void {
    const entry = this.#entries.get(digest);
    if (!entry) return;
    this.#entries.delete(digest);
    clearTimeout(entry.timer);
    entry.open?.close(reason);
    delete entry.open;
  }
}
