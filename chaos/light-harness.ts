import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { json, text } from "node:stream/consumers";
import { abortable } from "../src/core/abort.js";
import { TurnholdError } from "../src/core/errors.js";
import type { EmitTurnEvent, RequestedCall, ToolOutcome } from "../src/core/turn.js";
import type { Harness, HarnessPlace, TurnState } from "../src/harness/harness.js";
import type { TurnHost, TurnRequest, TurnResult } from "../src/harness/turn.js";
import { TurnText } from "../src/harness/turn-text.js";
import type { Work } from "../src/harness/unfinished-work.js";
import { type Block, LightTranscript, type Message } from "./light-transcript.js";

export function preloadClaude(): void {}

/**
 * Takes the place of Claude Code's adapter in the campaign's own guest. Like Claude Code it keeps a transcript, calls
 * its model through the relay, runs shell commands and can defer one for an approval. It needs no process.
 */
export class ClaudeHarness implements Harness {
  readonly pid = undefined;
  readonly #place: HarnessPlace;
  #conversation: TurnState["conversation"];
  #said = new TurnText(false);
  #isInCall = false;

  constructor(place: HarnessPlace) {
    this.#place = place;
  }

  get state(): TurnState {
    return { conversation: this.#conversation, answer: this.#said.answer, hasOpenCalls: this.#isInCall };
  }

  async turn(request: TurnRequest, emit: EmitTurnEvent, signal: AbortSignal, host?: TurnHost): Promise<TurnResult> {
    this.#conversation = undefined;
    this.#said = new TurnText(request.followsText ?? false, request.resumed?.answer);
    signal.throwIfAborted();
    const conversation = { nativeId: request.nativeId ?? randomUUID(), harnessVersion: "light" };
    const transcript = new LightTranscript(`${this.#place.stateDir}/projects/workspace/${conversation.nativeId}.jsonl`);
    if (request.resumed) transcript.endOpenCall();
    else if (!request.deferred) transcript.addPrompt(request.prompt);
    if (request.note) transcript.add({ role: "user", content: request.note });
    this.#conversation = conversation;

    let call = request.deferred ?? (await this.#nextCall(request, transcript, emit, signal));
    for (; call; call = await this.#nextCall(request, transcript, emit, signal)) {
      const { id } = call;
      this.#isInCall = true;
      const outcome = await this.#make(call, request, signal, host)
        .catch(async (error: unknown) => {
          await emit({ type: "toolCompleted", id, result: "The turn ended before this call did.", isError: true });
          throw error;
        })
        .finally(() => {
          this.#isInCall = false;
        });
      if (!outcome) return { ...conversation, content: "", deferred: call };
      transcript.addResult(id, outcome.result);
      await emit({ type: "toolCompleted", id, ...outcome });
    }
    return { ...conversation, content: this.#said.answer };
  }

  /** Asks the model. Undefined if its reply is the answer. */
  async #nextCall(
    request: TurnRequest,
    transcript: LightTranscript,
    emit: EmitTurnEvent,
    signal: AbortSignal,
  ): Promise<RequestedCall | undefined> {
    const content = await ask(request, transcript.forRequest(), signal);
    transcript.add({ role: "assistant", content });
    const use = content.find((block) => block.type === "tool_use");
    const call = use && { id: use.id, name: use.name, args: use.input };
    const words = content.find((block) => block.type === "text")?.text ?? "";
    const id = randomUUID();
    if (call) this.#said.markNarration(id);
    const events = [words.slice(0, 4), words.slice(4)].flatMap((piece) =>
      this.#said.append({ id, message: id }, piece),
    );
    for (const event of events) await emit(event);
    if (call) await emit({ type: "toolStarted", ...call });
    return call;
  }

  /** Undefined if the call is deferred. */
  async #make(
    call: RequestedCall,
    { access }: TurnRequest,
    signal: AbortSignal,
    host: TurnHost | undefined,
  ): Promise<ToolOutcome | undefined> {
    const verdict = host && (await abortable(host.decide(call), signal));
    if (verdict?.type === "defer") return undefined;
    if (verdict?.type === "deny") return { result: verdict.reason, isError: true };
    const { cwd, env } = this.#place;
    const shell = spawn("/bin/sh", ["-c", String(call.args.command)], {
      cwd,
      env: { ...env, ANTHROPIC_API_KEY: access.secret?.value },
      stdio: ["ignore", "pipe", "ignore"],
      signal,
    });
    const [output] = await Promise.all([text(shell.stdout), once(shell, "exit")]);
    signal.throwIfAborted();
    return { result: output, isError: false };
  }

  running(): Work[] {
    return [];
  }

  /** It reports all that it has written before it asks the model again. */
  async catchUp(): Promise<void> {}

  async settle(): Promise<void> {}

  async close(): Promise<void> {}
}

async function ask({ access }: TurnRequest, messages: Message[], signal: AbortSignal): Promise<Block[]> {
  const headers = {
    "content-type": "application/json",
    "anthropic-version": "2023-06-01",
    "x-api-key": access.secret?.value,
  };
  const sent = httpRequest(`${access.baseUrl}/v1/messages`, { method: "POST", headers, signal, agent: false });
  sent.on("error", () => {}).end(JSON.stringify({ model: "light", max_tokens: 1000, messages }));
  const [response] = await once(sent, "response");
  const body = (await json(response)) as { content?: Block[] };
  if (body.content?.length) return body.content;
  throw new TurnholdError("harness_failed", `The model answered ${JSON.stringify(body)}`);
}
