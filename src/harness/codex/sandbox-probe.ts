import { type AppServer, AppServerError } from "./app-server.js";

/** Why Codex's own sandbox cannot start, if it cannot. Every command would then fail, and the turn report success. */
export async function sandboxFault(
  server: AppServer,
  policy: object,
): Promise<{ detail: string; remedy: string } | undefined> {
  const { exitCode, stderr } = await server
    .call("command/exec", { command: ["/bin/sh", "-c", ":"], ...policy, timeoutMs: 60_000 })
    .catch((error: unknown) => {
      if (error instanceof AppServerError) return { exitCode: 1, stderr: error.detail };
      throw error;
    });
  if (exitCode === 0) return undefined;
  // With a bubblewrap before 0.9 it needs a helper, which it will not make below the temporary folder.
  const remedy = stderr.includes("execvp codex-linux-sandbox")
    ? "Move CODEX_HOME, or HOME, out of the temporary folder"
    : "It needs user namespaces: allow them";
  return { detail: stderr.trim().slice(0, 400), remedy };
}
