import { join } from "node:path";
import { expect, test } from "vitest";
import { harnessRig, KINDS } from "../../test/support/harness-rig.js";
import { attachedPaths, GIF, JPEG, mediaIn, PDF, png, WEBP } from "../../test/support/media.js";

function attach(rig, files) {
  return Object.entries(files).map(([name, bytes]) => {
    rig.write(join(rig.cwd, name), bytes);
    return join(rig.cwd, name);
  });
}

test.each(KINDS)("%s is shown what it can take, by the bytes, and told where every file is", async (kind) => {
  const rig = await harnessRig(kind);
  const picture = png();
  rig.write(join(rig.cwd, "secret.txt"), "not-attached");
  const attachments = attach(rig, {
    'été "1".txt': picture,
    "a.jpg": JPEG,
    "a.gif": GIF,
    "a.webp": WEBP,
    "report.png": PDF,
    "fake @secret.txt .png": "GIF8 is not how this text was meant",
    "empty.pdf": "",
    "broken.png": picture.subarray(0, 12),
  });
  await rig.turn("Look", { attachments });
  const [request] = rig.requests;
  const shown = mediaIn(request);
  expect(shown.map(({ type }) => type)).toEqual(
    kind === "claude"
      ? ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]
      : ["image/png", "image/jpeg", "image/png", "image/webp"],
  );
  expect(shown[0].bytes).toEqual(picture);
  expect(attachedPaths(request)).toEqual(attachments);
  expect(request.prompt).toContain("Look");
  expect(request.raw).not.toContain("not-attached");

  await rig.moveTranscript();
  await rig.turn("Again");
  expect(mediaIn(rig.requests[0])).toEqual(shown);
  await expect(rig.turn("Look", { attachments: [rig.cwd] })).rejects.toMatchObject({ code: "invalid_request" });
});

test("Claude's inline limit is exact, and a larger file stays on disk", async () => {
  const rig = await harnessRig("claude");
  const padded = (size) => Buffer.concat([PDF, Buffer.alloc(size - PDF.length, " ")]);
  const attachments = attach(rig, { fits: padded(4 * 2 ** 20), over: padded(4 * 2 ** 20 + 1) });
  await rig.turn("Look", { attachments });
  expect(mediaIn(rig.requests[0]).map(({ bytes }) => bytes.length)).toEqual([4 * 2 ** 20]);
  expect(JSON.stringify(rig.events).length).toBeLessThan(2000);

  await rig.turn("Look", { attachments, nativeId: undefined, settings: { maxInlineBytes: 0 } });
  expect(mediaIn(rig.requests[0])).toEqual([]);
  expect(attachedPaths(rig.requests[0])).toEqual(attachments);
});
