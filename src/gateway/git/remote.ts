import type { RequestBody } from "./request-body.js";

export type GitService = "git-upload-pack" | "git-receive-pack";

export interface ServiceCall {
  service: GitService;
  /** The client's `Git-Protocol` header. */
  protocol?: string | undefined;
  /** Absent when the service's refs and capabilities are asked for. */
  body?: RequestBody | undefined;
}

export interface RemoteAnswer {
  /** False from a server of plain files, which speaks git's dumb protocol. */
  isSmart: boolean;
  body: AsyncIterable<Buffer>;
}

/** A repository as the host reaches it. It answers as git's HTTP server would. */
export interface GitRemote {
  call(call: ServiceCall, signal: AbortSignal): Promise<RemoteAnswer>;
  /** A file of the dumb protocol. */
  file(path: string, signal: AbortSignal): Promise<RemoteAnswer>;
}
