import fc from "fast-check";
import { expect, test } from "vitest";
import { sandboxed } from "./support/agents.js";
import { DESCRIBE_SCRIPT, editScript } from "./support/random-tree.js";
import { describeEachSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const asCommand = (script) => `echo ${Buffer.from(script).toString("base64")} | base64 -d > /tmp/s && bash /tmp/s`;
const DIGEST = `$ ${asCommand(DESCRIBE_SCRIPT)} > /tmp/tree && sha256sum < /tmp/tree`;

describeEachSandbox("across real turns", (makeSandbox) => {
  test(
    "each turn finds exactly the tree that the last committed one left, warm, cold or after a failure",
    ALL_ONLY,
    async () => {
      const script = ({ prompt, toolResults }) =>
        prompt.startsWith("fail") && toolResults.length === 3 ? { status: 400 } : undefined;
      const { agent, run } = await sandboxed("claude", makeSandbox(), { script });
      const steps = fc.array(fc.tuple(editScript, fc.constantFrom("warm", "warm", "cold", "fail")), {
        minLength: 6,
        maxLength: 6,
      });
      const property = fc.asyncProperty(steps, async (plan) => {
        const sessionId = crypto.randomUUID();
        let committed: string | undefined;
        for (const [edits, kind] of [["true", "warm"], ...plan, ["true", "cold"]]) {
          if (kind === "cold") await agent.coordinator.retireComputer(sessionId);
          // In a workspace that cannot be entered the harness can run no further command, and the next turn opens it.
          const edit = `$ ${asCommand(edits)}; chmod u+rx /workspace`;
          const { status, tools } = await run([kind, DIGEST, edit, DIGEST].join("\n"), { sessionId });
          expect(status).toBe(kind === "fail" ? "ERROR" : "COMPLETED");
          expect(tools[2].result).toMatch(/^[0-9a-f]{64} /);
          if (committed) expect(tools[0].result).toBe(committed);
          if (kind !== "fail") committed = tools[2].result;
        }
      });
      await fc.assert(property, { numRuns: 2, endOnFailure: true });
    },
  );
});
