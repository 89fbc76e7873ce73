import type { previewRequestSchema, WirePreview } from "../wire/previews.js";
import { path, type ServerConnection } from "./connection.js";
import type { CallOptions, Fields } from "./types.js";

/**
 * @example
 * const request: PreviewRequest = { service: "web", expires_in_seconds: 600 };
 */
export interface PreviewRequest extends Fields<typeof previewRequestSchema> {
  service: string;
}

/** URLs that lead to a session's services. */
export class PreviewsClient {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  /** Each call gives a new URL, with an origin of its own, unless `renew` names one that still works. */
  async create(sessionId: string, request: PreviewRequest, options: CallOptions = {}): Promise<WirePreview> {
    const target = path`/sessions/${sessionId}/previews`;
    return this.#connection.json({ ...options, method: "POST", path: target, json: request });
  }

  /** Ends one preview, or with no id all of the session's, and the connections that they have open. */
  async revoke(sessionId: string, previewId?: string, options: CallOptions = {}): Promise<void> {
    const one = previewId === undefined ? "" : path`/${previewId}`;
    const target = path`/sessions/${sessionId}/previews` + one;
    await this.#connection.remove({ ...options, path: target }, "preview_not_found");
  }
}
