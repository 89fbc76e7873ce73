import { keyOf, path, type ServerConnection } from "./connection.js";
import { fieldsWithFiles } from "./multipart.js";
import type { SteerReceipt, SubmitOptions } from "./types.js";

/**
 * @example
 * await client.agent("coder").steer(accepted, { message: "Use this one", files: [new File(["a,b"], "data.csv")] });
 */
export interface SteerRequest {
  message: string;
  /** Attachments. A `File` keeps its name. */
  files?: Blob[] | undefined;
}

export function steerRun(
  connection: ServerConnection,
  componentPath: string,
  runId: string,
  { message, files = [] }: SteerRequest,
  options: SubmitOptions,
): Promise<SteerReceipt> {
  const content = fieldsWithFiles(
    { message },
    files.map((file) => ["files", file]),
  );
  const target = componentPath + path`/runs/${runId}/steer`;
  return connection.json({ ...options, method: "POST", path: target, headers: keyOf(options), ...content });
}
