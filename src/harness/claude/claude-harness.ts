import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Sdk from "@anthropic-ai/claude-agent-sdk";
import { computerDirs } from "../harness.js";
import { requireHarness } from "../installation.js";
import { type LiveConversation, LiveHarness } from "../live-harness.js";
import type { TurnRequest } from "../turn.js";
import { closeAbandonedCall } from "./abandoned-call.js";
import { claudeConfigPaths, prepareClaudeFiles } from "./config-files.js";
import { ClaudeConversation } from "./conversation.js";
import { claudeOptions } from "./options.js";
import { CLAUDE_PACKAGE } from "./package.js";
import type { ClaudeHostOptions, ClaudeSettings } from "./settings.js";

async function loadClaude(): Promise<{ sdk: typeof Sdk; binary: string }> {
  const { dir, binaryDir } = requireHarness(CLAUDE_PACKAGE);
  // Not the SDK's /core entry: it needs zod and the MCP SDK beside it, and loads no faster.
  const sdk: typeof Sdk = await import(pathToFileURL(join(dir, "sdk.mjs")).href);
  return { sdk, binary: join(binaryDir, "claude") };
}

/** Starts loading the SDK, so that the first turn need not wait for it. That turn reports any failure. */
export function preloadClaude(): void {
  loadClaude().catch(() => {});
}

/** Claude Code, driven through the Claude Agent SDK with streaming input. */
export class ClaudeHarness extends LiveHarness<ClaudeSettings, ClaudeHostOptions> {
  protected readonly configPaths = claudeConfigPaths;

  protected fixedAtStart({ settings, access, providerTools, outputSchema }: TurnRequest): unknown {
    return [settings, access, providerTools, outputSchema];
  }

  protected async start(request: TurnRequest<ClaudeSettings>): Promise<LiveConversation> {
    const { settings } = request;
    const { sdk, binary } = await loadClaude();
    const { plugins, options } = this.hostOptions;
    const native: Sdk.Options = { pathToClaudeCodeExecutable: binary, plugins, ...options };
    const dirs = computerDirs(this.place);
    if (dirs && request.nativeId && !request.deferred) await closeAbandonedCall(dirs.stateDir, request.nativeId);
    const files = dirs && prepareClaudeFiles(dirs, settings, request);
    return new ClaudeConversation(sdk, claudeOptions(this.place, settings, request, native, files), request, files);
  }
}
