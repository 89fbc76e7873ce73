// Captures that are put together by hand, so that they can say anything.
import { joinBlock, plainFrame } from "../../src/checkpoint/format/frame.js";
import { CHUNK, idOf } from "../../src/checkpoint/format/object.js";
import { endFrame, rootFrame, streamHeader } from "../../src/checkpoint/format/stream.js";
import { encodeTree } from "../../src/checkpoint/format/tree.js";
import { CONVERSATION } from "./checkpoint-guest.js";

const common = { mode: 0o644, mtime: { seconds: 0n, nanoseconds: 0 }, inode: 0 };
export const chunk = (text) => Buffer.concat([Buffer.of(CHUNK), Buffer.from(text)]);
export const extent = (object) => ({ id: idOf(object), length: object.length - 1 });
export const file = (name, ...extents) => ({ ...common, type: "file", name, extents });
export const folder = (name, ...trees) => ({ ...common, type: "folder", name, trees: trees.map(idOf) });
export const tree = (...entries) => encodeTree({ partial: false, entries });
export const part = (...entries) => encodeTree({ partial: true, entries });
export const block = (object) => plainFrame(object[0], joinBlock([object]));

const SAID = chunk("{}\n");
const talkOf = (nativeId) => tree(file(`${nativeId}.jsonl`, extent(SAID)));
export const TALK = talkOf(CONVERSATION.nativeId);
export const DATA = chunk("data");

/** A capture whose workspace is the last of these objects. */
export function capture(objects, areas = [folder("workspace", objects.at(-1))], nativeId = CONVERSATION.nativeId) {
  const talk = talkOf(nativeId);
  const root = tree(folder("claude:projects", talk), ...areas);
  return Buffer.concat([
    streamHeader(),
    ...[SAID, talk, ...objects, root].map(block),
    rootFrame(idOf(root)),
    endFrame(),
  ]);
}
