import type { S3 } from "@aws-sdk/client-s3";
import { systemCodeOf, TurnholdError } from "../../core/errors.js";
import type { S3Settings } from "./options.js";

/** The SDK repeats a request that failed or was throttled, which is safe for all three that are made. */
const MAX_ATTEMPTS = 4;
/** The wait for a free socket counts against the time to connect, so there are more than a busy replica uses. */
const MAX_SOCKETS = 512;

export async function openClient(settings: S3Settings): Promise<S3> {
  const sdk = await import("@aws-sdk/client-s3").catch((cause: unknown) => {
    if (!systemCodeOf(cause)?.endsWith("MODULE_NOT_FOUND")) throw cause;
    const message = "Checkpoints in S3 need the AWS SDK. Run: npm install @aws-sdk/client-s3";
    throw new TurnholdError("dependency_missing", message, { cause });
  });
  const { env } = process;
  const endpoint = settings.endpoint ?? (env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined);
  const timeout = Math.ceil(settings.idleTimeoutSeconds * 1000);
  const agent = { keepAlive: true, maxSockets: MAX_SOCKETS };
  const { credentials } = settings;
  return new sdk.S3({
    endpoint,
    region: settings.region ?? (endpoint && (env.AWS_REGION || "us-east-1")),
    forcePathStyle: settings.forcePathStyle ?? endpoint !== undefined,
    // A copy, because the SDK writes to the object.
    credentials: typeof credentials === "object" ? { ...credentials } : credentials,
    maxAttempts: MAX_ATTEMPTS,
    // A put brings its own checksum, and what is read is verified against Postgres. Not every service has the SDK's.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: { connectionTimeout: timeout, socketTimeout: timeout, httpAgent: agent, httpsAgent: agent },
  });
}
