// A loopback stand-in for AgentCore Runtime's data plane: its wire protocol, its sessions and its documented faults.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { DEFAULT_LIFECYCLE, WIRE_VERSION } from "../../../src/sandbox/agentcore/wire.js";
import { AwsError, REGION, requireSignature, sendRestError } from "./aws.js";

export const RUNTIME_ARN = `arn:aws:bedrock-agentcore:${REGION}:123456789012:runtime/turnhold-standin001`;

const SESSION_HEADER = "x-amzn-bedrock-agentcore-runtime-session-id";
const PING_MS = 250;

export const ERRORS = {
  400: "ValidationException",
  402: "ServiceQuotaExceededException",
  403: "AccessDeniedException",
  404: "ResourceNotFoundException",
  409: "RetryableConflictException",
  424: "RuntimeClientError",
  429: "ThrottlingException",
  500: "InternalServerException",
};
const refusal = (status, message) => new AwsError(status, ERRORS[status], message);

/** What sessions run on. */
export interface MicroVm {
  invoke(payload: Buffer): Promise<Buffer>;
  /** Rejects if the container does not answer. Absent where somebody else watches it. */
  ping?(): Promise<{ status: string }>;
  stop(): Promise<void>;
}

/** A status refuses the call. The words deliver it, and then go wrong. */
export type Fault = keyof typeof ERRORS | "reset" | "cut" | "twice" | "again later";

export class StandIn {
  readonly sessions = new Map();
  url = "";
  /** Every call so far, as `{ sessionId, op, bytes }`. A stop has the op "stop". */
  calls = [];
  open = 0;
  boots = 0;
  fault: (call) => Fault | undefined | Promise<Fault | undefined>;
  /** The runtime's settings. */
  lifecycle;
  /** 100,000,000 for a request, but a reply that is streamed may have only 10 MB in a piece. */
  maxPayloadBytes;
  readonly #boot;
  readonly #stopAnswers = new Map();
  readonly #server = createServer({ noDelay: true, keepAliveTimeout: 0 }, (request, response) => {
    this.open++;
    response.on("close", () => this.open--);
    this.#serve(request, response).catch((error) => sendRestError(response, error));
  });

  constructor(boot: (sessionId: string) => Promise<MicroVm>) {
    this.#boot = boot;
    this.reset();
  }

  reset() {
    Object.assign(this, { calls: [], boots: 0, lifecycle: { ...DEFAULT_LIFECYCLE }, maxPayloadBytes: 10_000_000 });
    this.fault = () => undefined;
  }

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  async close() {
    this.#server.close().closeAllConnections();
    await this.endAll();
  }

  endAll() {
    return Promise.all([...this.sessions.keys()].map((id) => this.end(id)));
  }

  /** Ends a session as an expiry does: nobody is told, and its id will get a new, empty microVM. */
  end(id) {
    const session = this.sessions.get(id);
    if (!session) return undefined;
    clearTimeout(session.timer);
    session.ending ??= session.booting
      .then(
        (vm) => vm.stop(),
        () => {},
      )
      .then(() => this.sessions.delete(id))
      .finally(() => (session.ending = undefined));
    return session.ending;
  }

  /** What the real service cannot tell: the computers of a namespace. Asking does not count as a call. */
  async inventory(namespace) {
    const claimed = [...this.sessions].filter(([, session]) => session.identity?.namespace === namespace);
    const status = Buffer.from(JSON.stringify({ version: WIRE_VERSION, op: "status" }));
    const found = claimed.map(async ([id, session]) => {
      const answer = session.ending ? {} : await session.vm.invoke(status).then(JSON.parse, () => ({}));
      if (answer.state) return { ...answer.identity, id, state: answer.state };
      // Released, and not yet stopped.
      return this.sessions.get(id) === session ? { ...session.identity, id, state: "stopped" } : [];
    });
    return (await Promise.all(found)).flat();
  }

  async #serve(request, response) {
    const payload = await buffer(request);
    const url = new URL(request.url, this.url);
    const [, arn = "", action] = /^\/runtimes\/([^/]+)\/(invocations|stopruntimesession)$/.exec(url.pathname) ?? [];
    const sessionId = request.headers[SESSION_HEADER] ?? "";
    requireSignature(request, "bedrock-agentcore");
    if (request.method !== "POST" || !action) throw new AwsError(404, "UnknownOperationException", request.url);
    if (decodeURIComponent(arn) !== RUNTIME_ARN || (url.searchParams.get("qualifier") ?? "DEFAULT") !== "DEFAULT") {
      throw refusal(404, "No endpoint or agent found");
    }
    if (!/^[A-Za-z0-9][\w-]{32,99}$/.test(sessionId)) throw refusal(400, "Invalid runtimeSessionId");
    if (payload.length > this.maxPayloadBytes) throw refusal(400, "The payload is too large");

    const body = JSON.parse(payload);
    const call = { sessionId, op: action === "invocations" ? body.op : "stop", bytes: payload.length, body };
    this.calls.push({ ...call, body: undefined });
    const deliver = () => (call.op === "stop" ? this.#stop(call) : this.#invoke(call, payload));
    const fault = await this.fault(call);
    if (typeof fault === "number") throw refusal(fault, "A fault that the test asked for");

    if (fault === "twice") this.#repeat(call, payload);
    const answer = await deliver();
    if (answer.length > this.maxPayloadBytes) throw refusal(424, "The response is too large");
    if (fault === "again later") setTimeout(() => this.#repeat(call, payload), 30);
    if (fault === "reset") return void request.socket.resetAndDestroy();
    response.writeHead(200, {
      "content-type": "application/json",
      "content-length": answer.length,
      [SESSION_HEADER]: sessionId,
    });
    if (fault === "cut") response.write(answer.subarray(0, answer.length >> 1), () => request.socket.destroy());
    else response.end(answer);
  }

  #repeat({ sessionId, op }, payload) {
    if (op !== "stop")
      this.sessions
        .get(sessionId)
        ?.vm?.invoke(payload)
        .catch(() => {});
  }

  async #invoke({ sessionId: id, op, body }, payload) {
    const known = this.sessions.get(id);
    if (known && (known.ending || !known.vm)) throw refusal(409, "The session is starting or stopping");
    const session = known ?? this.#start(id);
    try {
      const vm = await session.booting;
      session.activeAt = performance.now();
      const answer = await vm.invoke(payload);
      if (op === "claim" && answer.includes('"state"')) session.identity ??= body.identity;
      return answer;
    } catch (error) {
      if (!session.vm) await this.end(id);
      throw error instanceof AwsError ? error : refusal(424, "Received error (502) from runtime. Check your logs.");
    }
  }

  #start(id) {
    const session = { startedAt: performance.now(), activeAt: performance.now() };
    const watch = async () => {
      const health = await session.vm.ping().catch(() => undefined);
      if (this.sessions.get(id) !== session) return;
      // An open request does not count as activity: only its start, and a busy ping.
      if (health?.status === "HealthyBusy") session.activeAt = performance.now();
      const past = (since, seconds) => performance.now() - since > seconds * 1000;
      const { idleSeconds, maxSeconds } = this.lifecycle;
      if (!health || past(session.activeAt, idleSeconds) || past(session.startedAt, maxSeconds)) this.end(id);
      else session.timer = setTimeout(watch, PING_MS);
    };
    this.boots++;
    this.sessions.set(id, session);
    session.booting = this.#boot(id).then((vm) => {
      if (vm.ping) session.timer = setTimeout(watch, PING_MS);
      return Object.assign(session, { vm }).vm;
    });
    return session;
  }

  #stop({ sessionId, body: { clientToken } }) {
    const stop = async () => {
      if (!this.sessions.has(sessionId)) throw refusal(404, "The session was not found or has been terminated");
      if (this.sessions.get(sessionId).ending) throw new AwsError(409, "ConflictException", "The session is stopping");
      await this.end(sessionId);
      return Buffer.from("{}");
    };
    if (!this.#stopAnswers.has(clientToken)) this.#stopAnswers.set(clientToken, stop());
    return this.#stopAnswers.get(clientToken);
  }
}
