import { expect, test } from "vitest";
import { ExecOutput } from "./exec-output.js";

async function written(pieces: string[]) {
  const events = [];
  const output = new ExecOutput({ announce: async (event) => void events.push(event) });
  for (const piece of pieces) await output.take(piece, "stdout");
  return { ...(await output.end()), events, streamed: events.map((event) => event.output).join("") };
}

const piecesOf = (text: string, size: number) => text.match(new RegExp(`[^]{1,${size}}`, "gu"));
const numbered = (length: number) => Array.from({ length: length / 8 }, (_, at) => String(at).padStart(8)).join("");

test.for([1000, 70_000, 131_072])("an output that just fits is whole, in pieces of %i", async (size) => {
  const text = numbered(131_072);
  expect(await written(piecesOf(text, size))).toMatchObject({ stdout: text, streamed: text, truncated: false });
});

test("a longer one keeps its start and its end on the run, and is whole in the events", async () => {
  const text = numbered(400_000);
  const stdout = `${text.slice(0, 65_536)}\n[output cut: 268928 characters are left out]\n${text.slice(-65_536)}`;
  expect(await written(piecesOf(text, 9000))).toMatchObject({ stdout, streamed: text, truncated: true });
});

test("the events of a flood are bounded in size and in number, and end with its end", async () => {
  const large = await written([...Array(200).fill("x".repeat(65_536)), "end"]);
  expect(large.streamed).toMatch(/^x+\n\[output cut: \d+ characters are left out\]\nx+end$/);
  expect(large.streamed.length).toBeLessThan(4.1 * 2 ** 20);
  const many = await written(Array(100_000).fill("x"));
  expect([many.events.length < 50_000, many.streamed.length]).toEqual([true, 100_000]);
});

test("a cut splits no character", async () => {
  const { stdout } = await written([`a${"😀".repeat(100_000)}b`]);
  expect(stdout.isWellFormed()).toBe(true);
});
