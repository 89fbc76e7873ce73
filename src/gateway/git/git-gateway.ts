import type { IncomingMessage, ServerResponse } from "node:http";

/** Requests for the gateway's own address whose path begins so. */
export const GIT_PATH = "/git/";

/** One computer's way to its session's repository. */
export class GitGateway {
  /** Never rejects. */
  async answer(_path: string, _request: IncomingMessage, reply: ServerResponse): Promise<void> {
    reply.writeHead(403).end();
  }

  /** Ends every request, and refuses new ones until {@link resume}. */
  suspend(): void {}

  resume(): void {}
}
