import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { describeDocker, dockerSandbox } from "../../../test/support/sandboxes.js";
import { TurnholdError } from "../../core/errors.js";
import { DockerClient } from "./client.js";

describeDocker("a container that fails to start", () => {
  test("is lost if it has been removed, and otherwise the engine's failure", async () => {
    const start = () => dockerSandbox().create({ namespace: randomUUID(), sessionId: "s1" });
    const { attach } = DockerClient.prototype;
    const spy = vi.spyOn(DockerClient.prototype, "attach");
    onTestFinished(() => spy.mockRestore());

    spy.mockImplementationOnce(async function (id, signal) {
      await this.call("DELETE", `/containers/${id}`);
      return attach.call(this, id, signal);
    });
    await expect(start()).rejects.toMatchObject({ code: "computer_lost" });

    spy.mockRejectedValueOnce(new TurnholdError("sandbox_unavailable", "the disk is on fire"));
    await expect(start()).rejects.toThrow("the disk is on fire");
  });
});
