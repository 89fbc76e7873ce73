import { once } from "node:events";
import { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { eventually, gate } from "./support/agents.js";
import { withService } from "./support/awake.js";
import { previewRig } from "./support/preview-rig.js";
import { beginVisit, openPreviewSocket, visit } from "./support/previews.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { servedSession, shellOf } from "./support/shells.js";
import { ALL_ONLY } from "./support/tiers.js";

/** A user's half of it has room for three viewers who are behind. */
const ROOM_FOR_THREE = { requestMemoryBytes: 8 << 20 };
const PIECE = Buffer.alloc(1 << 16);
const times = (count, make) => Promise.all(Array.from({ length: count }, make));
const stillOpen = (streams) => streams.filter(({ destroyed }) => !destroyed).length;

function flood(response) {
  new Readable({
    read() {
      this.push(PIECE);
    },
  }).pipe(response);
}

/** Takes the head of the answer, and none of its body. */
function stall(url) {
  const { sent, answered } = beginVisit(url);
  sent.end();
  return answered;
}

test("quiet answers take no room, and are cut off if they fall behind with none left", ALL_ONLY, async () => {
  const floods = gate();
  const { url, computer } = await previewRig((_, response) => {
    response.flushHeaders();
    void floods.opened.then(() => flood(response));
  }, ROOM_FOR_THREE);
  const socket = await openPreviewSocket(url);
  await times(6, () => stall(url));
  floods.open();
  await eventually(() => expect(stillOpen(computer.streams.slice(1))).toBeLessThanOrEqual(3));
  socket.send("still here");
  expect(`${await once(socket, "message")}`).toContain("still here");
});

test("a request is refused while viewers who do not read have all the room", ALL_ONLY, async () => {
  const { url } = await previewRig((_, response) => flood(response), ROOM_FOR_THREE);
  await times(3, () => stall(url));
  expect((await stall(url)).statusCode).toBe(429);
});

test("more downloads than there is room for take turns", ALL_ONLY, async () => {
  const file = Buffer.alloc(8 << 20);
  const { url } = await previewRig((_, response) => response.end(file), ROOM_FOR_THREE);
  expect(await times(8, async () => (await visit(url)).bytes.length)).toEqual(Array(8).fill(file.length));
});

describeLocal("readers who are behind", () => {
  test("count on the replica that has the computer too", ALL_ONLY, async () => {
    const program = `net.createServer((it) => fs.createReadStream("/dev/zero").pipe(it.on("error", () => {}))).listen(8000)`;
    const services = { web: { command: `node -e '${program}'`, port: 8000 } };
    const rig = await withService("claude", localSandbox(), { services });
    const server = new AgentServer({ agents: [rig.agent], logger: false, ...ROOM_FOR_THREE });
    onTestFinished(() => server.close());
    await server.start();
    await rig.begin();
    (await rig.connect()).destroy();
    const { connect } = rig.replica();
    const streams = await times(6, () => connect());
    await eventually(() => expect(stillOpen(streams)).toBe(3));
  });

  test("of a terminal are cut off, and reconnect", ALL_ONLY, async () => {
    const { client } = await servedSession({ server: ROOM_FOR_THREE });
    const shells = await times(4, () => shellOf(client, "s1", { onOutput: () => gate().opened }));
    for (const shell of shells) shell.type("yes\n");
    await eventually(() => expect(shells.flatMap(({ states }) => states)).toContain("reconnecting"));
  });
});
