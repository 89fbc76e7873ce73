import { type ServiceChange, withChange } from "../core/service.js";
import type { Attempt } from "../queue/attempt.js";
import { declaredServices } from "../sessions/services.js";
import { runInComputer } from "./computer-run.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { changeService } from "./services.js";

/** A run that declares a service or removes one. */
export async function runServiceChange(attempt: Attempt, agent: SandboxedAgent, change: ServiceChange): Promise<void> {
  // Before the computer, so that a refusal does not cost the session its warm one, and the services that run there.
  await declaredServices(attempt.db, attempt.claim.sessionId)
    .then((declared) => withChange(agent.services, declared, change))
    .catch((error: unknown) => agent.computers.handBack(attempt, "unstarted", error));
  await runInComputer(attempt, agent, "edit", async (turn) => {
    await attempt.step("service", () => changeService(turn, change, attempt.signal));
    return {};
  });
}
