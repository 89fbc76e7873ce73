import { useMemo, useSyncExternalStore } from "react";
import type { AcceptedRun, Session } from "../../../src/client/index.js";
import type { Component } from "../api/catalog.js";
import { client } from "../api/client.js";
import { clientWithProgress } from "../api/sending.js";
import { endOfRun, refresh } from "../api/sessions.js";
import { adjust, place } from "../shell/place.js";
import { explain, mayHaveArrived } from "../ui/errors.js";
import { plural, randomKey } from "../ui/format.js";
import { Store, useStore } from "../ui/store.js";
import { report } from "../ui/toasts.js";
import {
  ARCHIVE,
  checkPaths,
  checkReadable,
  checkSize,
  findReplaced,
  type Picked,
  type Replaced,
} from "./upload-checks.js";

/** A question is answered with the picks to go on with. */
export type UploadState =
  | { step: "checking" }
  | { step: "unpack"; picks: Picked[]; archives: Picked[]; answer(picks: Picked[]): void }
  | {
      step: "replace";
      picks: Picked[];
      replaced: Map<Picked, Replaced>;
      isLate: boolean;
      answer(picks: Picked[]): void;
    }
  | { step: "sending"; totalBytes: number; share: number }
  | { step: "queued" }
  | { step: "failed"; problem: string };

type Agreed = Map<Picked, Replaced>;

export interface UploadTarget {
  session: Session;
  agentId: string;
  limits: Component["limits"];
}

/** Of every session. They are kept apart from any component, so they go on whatever the page shows. */
const uploads = new Store<{ upload: Upload; state: UploadState }[]>([]);

/** The server does not have it yet: a message would overtake it, and a reload would lose it. */
const isUnsent = ({ step }: UploadState): boolean => step !== "queued" && step !== "failed";

addEventListener("beforeunload", (event) => {
  if (uploads.get().some(({ state }) => isUnsent(state))) event.preventDefault();
});

/** One pick, from the chooser to the end of its run. */
export class Upload {
  readonly id = randomKey();
  readonly sessionId: string;
  readonly title: string;
  readonly #target: UploadTarget;
  readonly #cancelled = new AbortController();
  #outcome = Promise.withResolvers<boolean>();

  constructor(target: UploadTarget, files: File[]) {
    this.sessionId = target.session.session_id;
    this.title = files.length === 1 ? `“${files[0]?.name}”` : plural(files.length, "file");
    this.#target = target;
  }

  /** Resolves with whether its run came to be queued. */
  get isQueued(): Promise<boolean> {
    return this.#outcome.promise;
  }

  /** Also takes a failed one off the page. */
  readonly cancel = (): void => {
    this.#cancelled.abort();
    this.#show(undefined);
  };

  async run(files: File[]): Promise<void> {
    try {
      this.#show({ step: "checking" });
      let picks: Picked[] = files.map((file) => ({ file, path: file.webkitRelativePath || file.name }));
      checkSize(picks, this.#target.limits);
      await checkReadable(picks);
      // One within a folder is a part of that folder.
      const archives = picks.filter(({ path }) => !path.includes("/") && ARCHIVE.test(path));
      if (archives.length > 0) picks = await this.#ask((answer) => ({ step: "unpack", picks, archives, answer }));
      checkPaths(picks);
      await this.#write(picks);
      this.#show(undefined);
    } catch (error) {
      const outcome = mayHaveArrived(error) ? "may not have been uploaded" : "could not be uploaded";
      const problem = `${this.title} ${outcome}. ${explain(error)}`;
      this.#show({ step: "failed", problem });
      const isElsewhere = place.get().sessionId !== this.sessionId;
      if (isElsewhere && !this.#cancelled.signal.aborted) report(new Error(`In another session, ${problem}`));
    } finally {
      this.#outcome.resolve(false);
      void refresh(this.sessionId);
    }
  }

  /** Asks until the user has seen all that the picks would replace, which a turn can change while they read. */
  async #agree(picks: Picked[], seen: Agreed | undefined): Promise<[Picked[], Agreed]> {
    this.#show({ step: "checking" });
    const found = await findReplaced(this.sessionId, picks, this.#cancelled.signal);
    const replaced = new Map([...found].filter(([pick, { version }]) => seen?.get(pick)?.version !== version));
    if (replaced.size === 0) return [picks, found];
    const isLate = seen !== undefined;
    return this.#agree(await this.#ask((answer) => ({ step: "replace", picks, replaced, isLate, answer })), found);
  }

  /** `earlier` is what the user let an earlier try replace, which a turn then got in ahead of. */
  async #write(given: Picked[], earlier?: Agreed): Promise<void> {
    const [picks, agreed] = await this.#agree(given, earlier);
    // An archive names no version, so that the server guards each file in it against a turn ahead.
    const versionOf = (pick: Picked, among = agreed): string | undefined =>
      pick.extract ? undefined : (among.get(pick)?.version ?? "absent");
    // Sending the same again would only be refused again.
    if (
      earlier &&
      picks === given &&
      picks.every((pick) => !pick.extract && versionOf(pick, earlier) === versionOf(pick))
    )
      throw new Error("The workspace changed while the upload waited. Choose the files again.");
    const accepted = await this.#send(picks, versionOf);
    this.#show({ step: "queued" });
    this.#outcome.resolve(true);
    if (place.get().sessionId === this.sessionId) adjust({ at: undefined });
    void refresh(this.sessionId);
    // From here the chat shows the run, and how it ends.
    const run = await endOfRun(this.#target.agentId, accepted).catch(() => undefined);
    if (run?.error_type !== "file_conflict") return;
    void refresh(this.sessionId);
    this.#outcome = Promise.withResolvers();
    await this.#write(picks, agreed);
  }

  async #send(picks: Picked[], versionOf: (pick: Picked) => string | undefined): Promise<AcceptedRun> {
    const { signal: cancelled } = this.#cancelled;
    cancelled.throwIfAborted();
    const { session, agentId } = this.#target;
    const totalBytes = picks.reduce((sum, { file }) => sum + file.size, 0);
    const breakOff = new AbortController();
    let hasLeft = false;
    // Once the last byte has left, a run may exist. Only the answer names it, so that it can be cancelled.
    cancelled.addEventListener("abort", () => hasLeft || breakOff.abort());
    const sender = clientWithProgress((share) => {
      hasLeft = share === 1;
      if (cancelled.aborted && !hasLeft) breakOff.abort();
      this.#show({ step: "sending", totalBytes, share });
    });
    const files = picks.map((pick) => {
      const { file: content, path, extract } = pick;
      return { path: path || ".", content, extract, if_version: versionOf(pick) };
    });
    const request = { session_id: this.sessionId, user_id: session.user_id, require_session: true, files };
    try {
      const accepted = await sender.agent(agentId).upload(request, { signal: breakOff.signal });
      if (cancelled.aborted) await client.agent(agentId).cancel(accepted).catch(report);
      cancelled.throwIfAborted();
      return accepted;
    } catch (error) {
      if (mayHaveArrived(error)) await checkReadable(picks);
      throw error;
    }
  }

  #ask(question: (answer: (picks: Picked[]) => void) => UploadState): Promise<Picked[]> {
    const { signal } = this.#cancelled;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      signal.addEventListener("abort", () => reject(signal.reason));
      this.#show(question(resolve));
    });
  }

  #show(state: UploadState | undefined): void {
    const all = uploads.get();
    const at = all.findIndex(({ upload }) => upload === this);
    const shown = state && !this.#cancelled.signal.aborted ? [{ upload: this, state }] : [];
    uploads.set(at < 0 ? [...all, ...shown] : all.toSpliced(at, 1, ...shown));
  }
}

export function startUpload(target: UploadTarget, files: File[]): void {
  const upload = new Upload(target, files);
  for (const { upload: other, state } of uploads.get())
    if (other.sessionId === upload.sessionId && state.step === "failed") other.cancel();
  void upload.run(files);
}

export function useUploads(sessionId: string): { upload: Upload; state: UploadState }[] {
  const all = useStore(uploads);
  return useMemo(() => all.filter(({ upload }) => upload.sessionId === sessionId), [all, sessionId]);
}

function unsentOf(sessionId: string): Upload[] {
  return uploads
    .get()
    .flatMap(({ upload, state }) => (upload.sessionId === sessionId && isUnsent(state) ? upload : []));
}

/** Whether the session has an upload that is not in its queue yet. */
export function useUploading(sessionId: string): boolean {
  return useSyncExternalStore(uploads.subscribe, () => unsentOf(sessionId).length > 0);
}

/** Resolves with true once all such uploads are in the queue, or with false if one failed or was cancelled. */
export async function afterUploads(sessionId: string): Promise<boolean> {
  return (await Promise.all(unsentOf(sessionId).map(({ isQueued }) => isQueued))).every(Boolean);
}
