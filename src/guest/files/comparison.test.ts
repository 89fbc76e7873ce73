import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { startForServices } from "../../../test/support/guest-services.js";
import { describeLocal, localSandbox } from "../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";

const FILES = "mkdir -p a/b; echo one > a/b/f; ln -s b a/link; mkfifo a/pipe; head -c 3000000 /dev/urandom > big";

describeLocal("a look for changes [local]", () => {
  async function start() {
    const parts = await startForServices(localSandbox());
    await parts.sh(FILES);
    const changed = async (root) => (await parts.activity(root)).changed;
    return { ...parts, changed, root: await parts.capture() };
  }

  test("ignores times, reads, rewrites with the same content, and what no checkpoint holds", async () => {
    const { sh, changed, root } = await start();
    for (const line of [
      ":",
      "touch . a a/b/f big; touch -h a/link",
      "cat big a/b/f > /dev/null",
      "echo x > a/temp; rm a/temp",
      "echo one > a/b/f; cp big copy; mv copy big; ln -sfn b a/link",
      "mv a/b a/c; cp -r a/c a/b; rm -r a/c",
      "rm a/pipe; mkfifo pipe; echo x > /tmp/x",
    ]) {
      await sh(line);
      expect([line, await changed(root)]).toEqual([line, false]);
    }
  });

  test("finds each kind of change, until it is captured", async () => {
    const { sh, changed, capture } = await start();
    for (const line of [
      "cp -p a/b/f /tmp/f; echo two > a/b/f; touch -r /tmp/f a/b/f",
      "printf 12345678 | dd of=big bs=1 seek=2000000 conv=notrunc",
      ": > a/b/new",
      "mv a/b/new a/b/renamed",
      "rm a/b/renamed",
      "mkdir empty",
      "rmdir empty; : > empty",
      "rm empty; mkfifo empty",
      "chmod +x a/b/f",
      "chmod 700 a/b",
      "chmod 711 .",
      "ln -sfn c a/link",
      "echo x > ~/.profile",
    ]) {
      const root = await capture();
      const before = await changed(root);
      await sh(line);
      expect([line, before, await changed(root)]).toEqual([line, false, true]);
    }
  });

  test("finds a change to a file that an earlier look found the same", async () => {
    const { sh, changed, root } = await start();
    await sh("touch a/b/f; sleep 0.02");
    expect(await changed(root)).toBe(false);
    await sh("echo two > a/b/f");
    expect(await changed(root)).toBe(true);
  });

  test("goes by the root that the host has", async () => {
    const { sh, changed, capture, root } = await start();
    await sh("echo two > a/b/f");
    const unkept = await capture(root);
    expect([await changed(root), await changed(unkept), await changed(undefined)]).toEqual([true, false, false]);
  });

  test("finds none after a restore", async () => {
    const { computer, changed, root } = await start();
    const copy = await startForServices(localSandbox());
    await copy.computer.restore(await buffer(computer.capture()));
    expect([await changed(root), (await copy.activity(root)).changed]).toEqual([false, false]);
  });
});

describeLocal("a service that npm starts [local]", () => {
  test("changes nothing", ALL_ONLY, async () => {
    const { sh, set, capture, logged, activity } = await startForServices(localSandbox());
    await sh(`echo '{"scripts":{"dev":"serve"}}' > package.json; mkdir -p node_modules/.bin
      printf '#!/bin/sh\\necho listening; cat' > node_modules/.bin/serve; chmod +x node_modules/.bin/serve`);
    const root = await capture();
    await set({ run: { command: "npm run dev" }, npx: { command: "npx serve" } });
    await Promise.all([logged("run", "listening"), logged("npx", "listening")]);
    expect((await activity(root)).changed).toBe(false);
  });
});
