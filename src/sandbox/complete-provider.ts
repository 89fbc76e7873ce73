import { randomUUID } from "node:crypto";
import { Duplex } from "node:stream";
import { z } from "zod";
import { egressListSchema } from "../core/egress-list.js";
import { messageOf, TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import { GIB } from "./limits.js";
import type { Provider, SandboxProvider } from "./provider.js";

const method = z.instanceof(Function, { error: "must be a method" });

const providerSchema = z
  .object(
    {
      kind: z.string("must be a short name").min(1),
      hasNetwork: z.boolean().default(true),
      egress: egressListSchema.optional(),
      configuration: z.string().default(() => randomUUID()),
      maxMemoryBytes: z
        .int()
        .positive()
        .default(8 * GIB),
      probing: z
        .object({ address: z.string(), probeSeconds: z.number().positive(), polled: z.boolean() })
        .default({ address: "", probeSeconds: 2, polled: false }),
      engine: method,
      create: method,
      find: method,
      connect: method,
      destroy: method,
      probe: method.optional(),
      check: method.optional(),
      imageId: method.optional(),
      list: method.optional(),
      pause: method.optional(),
      resume: method.optional(),
    },
    "must be an object. Pass one to super()",
  )
  .refine(({ pause, resume }) => !pause === !resume, "pause and resume come together. Add the other")
  .refine(({ egress, hasNetwork }) => !(egress && hasNetwork), "egress can hold only with hasNetwork: false");

const engineSchema = z.object({ id: z.string().min(1), memoryBytes: z.number().positive() });
const linkSchema = z.object({ stream: z.instanceof(Duplex, { error: "must be a Duplex" }) });

/** Checks a provider, which may be a user's, and fills in its defaults. Its failures become `TurnholdError`s. */
export function completeProvider(given: SandboxProvider, sandbox: string): Provider {
  const settings = parse(providerSchema, given, "invalid_settings", `The provider of ${sandbox}`);

  async function call<Result>(
    name: string,
    signal: AbortSignal | undefined,
    work: () => Promise<Result>,
    resultSchema: z.ZodType = z.unknown(),
  ): Promise<Result> {
    const subject = `${name}() of the provider "${settings.kind}"`;
    try {
      const result = await work();
      parse(resultSchema, result, "invalid_settings", `The result of ${subject}`);
      return result;
    } catch (cause) {
      if (cause instanceof TurnholdError || signal?.aborted) throw cause;
      throw new TurnholdError("sandbox_unavailable", `${subject} failed: ${messageOf(cause)}`, { cause });
    }
  }

  const engine: Provider["engine"] = (signal) => call("engine", signal, () => given.engine(signal), engineSchema);
  const reach = async (signal?: AbortSignal): Promise<void> => void (await engine(signal));
  const list = given.list?.bind(given);
  return {
    ...settings,
    engine,
    probe: (signal) => call("probe", signal, () => (given.probe ?? reach).call(given, signal)),
    check: (signal, harness) => call("check", signal, () => (given.check ?? reach).call(given, signal, harness)),
    imageId: (signal) =>
      call("imageId", signal, async () => given.imageId?.(signal) ?? settings.configuration, z.string()),
    create: (identity, signal) => call("create", signal, () => given.create(identity, signal)),
    find: (id, signal) => call("find", signal, () => given.find(id, signal)),
    list: list && ((namespace, signal) => call("list", signal, () => list(namespace, signal))),
    connect: (id, signal) => call("connect", signal, () => given.connect(id, signal), linkSchema),
    pause: (id, signal) =>
      call("pause", signal, async () => (given.pause ? given.pause(id, signal) : false), z.boolean()),
    resume: (id, signal) => call("resume", signal, async () => given.resume?.(id, signal)),
    destroy: (id, signal) => call("destroy", signal, () => given.destroy(id, signal)),
  };
}
