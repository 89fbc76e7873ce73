import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { eventually } from "../../../test/support/agents.js";
import { PID_SERVICE, startForServices, tcpService } from "../../../test/support/guest-services.js";
import { describeAllSandboxes, describeLocal, localSandbox } from "../../../test/support/sandboxes.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";

const unavailable = (words: RegExp) => ({ code: "service_unavailable", message: expect.stringMatching(words) });

describeAllSandboxes("a connection to a service", (makeSandbox) => {
  test("carries megabytes, and an answer that comes after the end of the request", onceOn("local"), async () => {
    const { set, connect } = await startForServices(makeSandbox());
    await set({ sum: tcpService('socket.pipe(crypto.createHash("sha1").setEncoding("hex")).pipe(socket)') });
    const bytes = randomBytes(5 * 2 ** 20);
    expect(await text((await connect("sum")).end(bytes))).toBe(createHash("sha1").update(bytes).digest("hex"));
  });
});

describeLocal("a connection to a service [local]", () => {
  const start = () => startForServices(localSandbox());

  test("waits for a port that opens late, on ::1 alone", async ({ skip }) => {
    const { set, ask, status, sh, activity } = await start();
    if (!(await sh("cat /proc/net/if_inet6"))) skip("this machine has no IPv6");
    const { command, port } = tcpService('socket.end("six")', { host: "::1" });
    await set({ web: { command: `until test -e go; do sleep 0.01; done; ${command}`, port } });
    const answer = ask("web");
    expect([(await status())[0].state, (await activity()).busy]).toEqual(["starting", true]);
    await sh("touch go");
    expect([await answer, (await status())[0].state, (await activity()).busy]).toEqual(["six", "running", false]);
  });

  test("goes on one way after the service has ended the other", async () => {
    const { set, connect, logged } = await start();
    await set({ web: tcpService('socket.end("bye").pipe(process.stdout, { end: false })') });
    const stream = await connect("web");
    await once(stream.resume(), "end");
    stream.end("still heard");
    await logged("web", "still heard");
  });

  test("holds the service back while the host does not read, and breaks when the host leaves", async () => {
    const { set, connect, logged, log } = await start();
    const flood = 'socket.on("error", () => console.log("broken")).write(Buffer.alloc(5e7), () => console.log("over"))';
    await set({ web: tcpService(`socket.once("data", () => ${flood})`) });
    const stream = await connect("web");
    stream.write("go");
    await eventually(() => expect(stream.readableLength).toBeGreaterThan(500_000));
    expect(await log("web")).toBe("");
    stream.destroy();
    await logged("web", "broken");
  });

  test("breaks, rather than ends, when the service resets it", async () => {
    const { set, connect } = await start();
    await set({ web: tcpService('socket.once("data", () => socket.resetAndDestroy())') });
    const stream = await connect("web");
    stream.write("go");
    await expect(text(stream)).rejects.toMatchObject({ code: "ERR_STREAM_PREMATURE_CLOSE" });
  });

  test("is refused with the cause", async () => {
    const { guest, set, connect, log, activity } = await start();
    const { gatewayPort } = await guest.hello({});
    await set({
      job: { command: "cat" },
      own: { command: "cat", port: gatewayPort },
      deaf: { command: "cat", port: 4100 },
    });
    const missing = {
      code: "service_not_found",
      message: 'There is no service named "constructor". There are: job, own, deaf.',
    };
    await expect(connect("constructor")).rejects.toMatchObject(missing);
    await expect(log("constructor")).rejects.toMatchObject(missing);
    await expect(connect("job")).rejects.toMatchObject(unavailable(/has no port/));
    await expect(connect("own")).rejects.toMatchObject(unavailable(/the computer itself uses/));
    await expect(connect("deaf", 20)).rejects.toMatchObject(unavailable(/has not opened port 4100/));
    await set({ bad: { command: "exit 3", port: 4100 } });
    await expect(connect("bad")).rejects.toMatchObject(unavailable(/keeps ending, last with exit code 3/));
    expect((await activity()).busy).toBe(false);
  });

  test("is refused beyond 256, until one closes", ALL_ONLY, async () => {
    const { set, connect, ask } = await start();
    await set({ web: PID_SERVICE });
    const open = await Promise.all(Array.from({ length: 256 }, () => connect("web")));
    await expect(connect("web")).rejects.toMatchObject(unavailable(/256 connections/));
    await text(open[0].end());
    await eventually(async () => expect(await ask("web")).toMatch(/^\d+$/));
  });
});
