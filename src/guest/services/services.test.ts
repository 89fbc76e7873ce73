import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { PID_SERVICE, startForServices } from "../../../test/support/guest-services.js";
import { describeAllSandboxes } from "../../../test/support/sandboxes.js";
import { onceOn } from "../../../test/support/tiers.js";

describeAllSandboxes("a service", (makeSandbox) => {
  test("is the same process after a trim, a capture, a sleep and a freeze", onceOn("local"), async () => {
    const { computer, guest, signal, set, ask, awake, status } = await startForServices(makeSandbox());
    await set({ web: PID_SERVICE });
    const pid = await ask("web");
    await guest.trim(signal);
    await buffer(computer.capture());
    await awake(false);
    await computer.pause();
    await computer.resume();
    await awake(true);
    expect(await ask("web")).toBe(pid);
    expect(await status()).toEqual([{ name: "web", state: "running", restarts: 0 }]);
  });
});
