import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { dirname } from "node:path";
import { json, text } from "node:stream/consumers";
import { TurnholdError } from "../src/core/errors.js";
import type { EmitTurnEvent, RequestedCall } from "../src/core/turn.js";
import type { Harness, HarnessPlace } from "../src/harness/harness.js";
import type { TurnHost, TurnRequest, TurnResult } from "../src/harness/turn.js";

interface Message {
  role: "user" | "assistant";
  content: string | object[];
}

type Block =
  { type: "text"; text: string } | { type: "tool_use"; id: string; name: string; input: { command: string } };

export function preloadClaude(): void {}

/**
 * Takes the place of Claude Code's adapter in the campaign's own guest. Like Claude Code it keeps a transcript, calls
 * its model through the relay, runs a shell command and can defer that for an approval. It needs no process.
 */
export class ClaudeHarness implements Harness {
  readonly pid = undefined;
  readonly #place: HarnessPlace;

  constructor(place: HarnessPlace) {
    this.#place = place;
  }

  async turn(request: TurnRequest, emit: EmitTurnEvent, signal: AbortSignal, host?: TurnHost): Promise<TurnResult> {
    const nativeId = request.nativeId ?? randomUUID();
    const transcript = `${this.#place.stateDir}/projects/workspace/${nativeId}.jsonl`;
    const record = (line: object): void => appendFileSync(transcript, `${JSON.stringify(line)}\n`);
    const identity = { nativeId, harnessVersion: "light" };
    mkdirSync(dirname(transcript), { recursive: true });
    if (!request.nativeId) record({ parentUuid: null });
    if (!request.deferred) record({ prompt: request.prompt });
    const messages = readFileSync(transcript, "utf8")
      .trimEnd()
      .split("\n")
      .flatMap((line) => (JSON.parse(line) as { prompt?: string }).prompt ?? [])
      .map((content): Message => ({ role: "user", content }));

    let call = request.deferred;
    if (!call) {
      const block = await ask(request, messages, signal);
      if (block.type !== "tool_use") throw new TurnholdError("harness_failed", "The model called no tool.");
      call = { id: block.id, name: block.name, args: block.input };
      await emit({ type: "toolStarted", ...call });
    }
    const verdict = await host?.decide(call);
    if (verdict?.type === "defer") return { ...identity, content: "", deferred: call };
    const result = verdict?.type === "deny" ? verdict.reason : await this.#run(call, request, signal);
    await emit({ type: "toolCompleted", id: call.id, result, isError: verdict?.type === "deny" });

    messages.push({
      role: "assistant",
      content: [{ type: "tool_use", id: call.id, name: call.name, input: call.args }],
    });
    messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: result }] });
    const answer = await ask(request, messages, signal);
    const content = answer.type === "text" ? answer.text : "";
    for (const piece of [content.slice(0, 8), content.slice(8)]) await emit({ type: "text", text: piece });
    record({ answered: call.id });
    return { ...identity, content };
  }

  async #run({ args }: RequestedCall, { access }: TurnRequest, signal: AbortSignal): Promise<string> {
    const { cwd, env } = this.#place;
    const shell = spawn("/bin/sh", ["-c", String(args.command)], {
      cwd,
      env: { ...env, ANTHROPIC_API_KEY: access.secret?.value },
      stdio: ["ignore", "pipe", "ignore"],
      signal,
    });
    return (await Promise.all([text(shell.stdout), once(shell, "exit")]))[0];
  }

  async settle(): Promise<void> {}

  async close(): Promise<void> {}
}

async function ask({ access }: TurnRequest, messages: Message[], signal: AbortSignal): Promise<Block> {
  const headers = {
    "content-type": "application/json",
    "anthropic-version": "2023-06-01",
    "x-api-key": access.secret?.value,
  };
  const sent = httpRequest(`${access.baseUrl}/v1/messages`, { method: "POST", headers, signal, agent: false });
  sent.on("error", () => {}).end(JSON.stringify({ model: "light", max_tokens: 1000, messages }));
  const [response] = await once(sent, "response");
  const body = (await json(response)) as { content?: Block[] };
  if (body.content?.[0]) return body.content[0];
  throw new TurnholdError("harness_failed", `The model answered ${JSON.stringify(body)}`);
}
