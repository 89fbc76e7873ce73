import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hasCode, messageOf } from "../../core/errors.js";
import type { EmitTurnEvent } from "../../core/turn.js";
import { mayRunFilePrograms } from "../config-files.js";
import { computerDirs } from "../harness.js";
import { requireHarness } from "../installation.js";
import { type LiveConversation, LiveHarness } from "../live-harness.js";
import type { TurnHost, TurnRequest, TurnResult } from "../turn.js";
import { AppServer } from "./app-server.js";
import { codexSetup, hookedCalls } from "./config.js";
import { type CodexFiles, codexConfigPaths, prepareCodexFiles } from "./config-files.js";
import { CodexConversation } from "./conversation.js";
import { CodexGate } from "./gate.js";
import { CODEX_PACKAGE } from "./package.js";
import type { CodexHostOptions, CodexSettings } from "./settings.js";
import { openToolPort } from "./tool-port.js";

/** The native binary. The package's own entry point is a Node script that would only start it. */
function pinnedBinary(): string {
  const vendor = join(requireHarness(CODEX_PACKAGE).binaryDir, "vendor");
  const [target = ""] = readdirSync(vendor).filter((name) => !name.startsWith("."));
  return join(vendor, target, "bin", "codex");
}

async function writeOneRoot(path: string): Promise<void> {
  const [root = ""] = (await import("node:tls")).rootCertificates;
  // The agent can put anything there, such as a link or a pipe.
  rmSync(path, { recursive: true, force: true });
  writeFileSync(path, root);
}

/** Codex, driven through `codex app-server`. */
export class CodexHarness extends LiveHarness<CodexSettings, CodexHostOptions> {
  toolPort: number | undefined;
  protected readonly configPaths = codexConfigPaths;
  #latest: { conversation: CodexConversation; files: CodexFiles | undefined } | undefined;

  /**
   * Codex does not start with a config.toml that it cannot parse or that has a retired value, or without a server that
   * one requires. No turn could then mend the file, so the turn goes on without it.
   */
  override async turn(
    request: TurnRequest<CodexSettings>,
    emit: EmitTurnEvent,
    signal: AbortSignal,
    host?: TurnHost,
  ): Promise<TurnResult> {
    try {
      return await super.turn(request, emit, signal, host);
    } catch (error) {
      const mayBeFiles = this.#latest?.files?.mayNamePrograms && !this.#latest.conversation.hasThread;
      if (!mayBeFiles || !hasCode(error, "invalid_settings", "harness_failed")) throw error;
      const result = await super.turn({ ...request, withoutFilePrograms: true }, emit, signal, host);
      const message = `The turn ran without the config.toml, hooks and roles of the workspace and of HOME. ${messageOf(error)}`;
      await emit({ type: "warning", message: message.slice(0, 1000).toWellFormed() });
      return result;
    }
  }

  protected fixedAtStart({ settings, access, providerTools }: TurnRequest): unknown {
    return [settings, access, providerTools];
  }

  protected async start(request: TurnRequest<CodexSettings>): Promise<LiveConversation> {
    const { nativeId } = request;
    const { cwd } = this.place;
    const { codexBin = pinnedBinary(), ephemeral, threadOptions, turnOptions, clientOptions } = this.hostOptions;
    const gate = new CodexGate(request);
    const port = hookedCalls(request) || gate.tools.length > 0 ? await openToolPort(gate) : undefined;
    this.toolPort = port?.number;
    try {
      const dirs = computerDirs(this.place);
      const files = dirs && prepareCodexFiles(dirs, mayRunFilePrograms(request) && !request.readOnly);
      const setup = codexSetup(this.place, request, { ephemeral, ...threadOptions }, port, files);
      // Codex refuses a home that does not exist. Without skills/ it watches the whole home, and wakes at each own write.
      if (setup.env.CODEX_HOME) mkdirSync(join(setup.env.CODEX_HOME, "skills"), { recursive: true, mode: 0o700 });
      if (setup.oneRootFile) await writeOneRoot(setup.oneRootFile);
      const server = new AppServer({ command: codexBin, args: setup.args, cwd, env: setup.env }, setup);
      server.process.child.once("close", () => port?.close());
      const conversation = new CodexConversation(server, gate, { setup, cwd, nativeId, clientOptions }, turnOptions);
      this.#latest = { conversation, files };
      return conversation;
    } catch (error) {
      port?.close();
      throw error;
    }
  }
}
