import { systemCodeOf, TurnholdError } from "../../core/errors.js";

export const RUNTIME_PACKAGE = "@aws-sdk/client-bedrock-agentcore";

/** The AWS SDK is an optional peer. `packages` are all that `what` needs, so that one install is enough. */
export async function loadSdk<Modules>(
  what: string,
  packages: string[],
  load: () => Promise<Modules>,
): Promise<Modules> {
  try {
    return await load();
  } catch (error) {
    if (!systemCodeOf(error)?.endsWith("MODULE_NOT_FOUND")) throw error;
    const message = `${what} needs the AWS SDK. Run: npm install ${packages.join(" ")}`;
    throw new TurnholdError("dependency_missing", message, { cause: error });
  }
}

/** The HTTP status of an SDK call's failure. Undefined if no answer came, or it broke off. */
export function statusOf(error: unknown): number | undefined {
  const status = (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
  return status && status >= 300 ? status : undefined;
}

export function nameOf(error: unknown): string {
  return error instanceof Error ? error.name : "";
}

export function lacksCredentials(error: unknown): boolean {
  return /^(Credentials|Token)ProviderError$/.test(nameOf(error));
}

export const CREDENTIALS_REMEDY = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run: aws login";
