import { isObject, type Json, objectAt } from "../core/json.js";
import type { ReplyCall } from "./watcher.js";

/** Is given each event of one reply, or its whole body, and returns the calls that this lets the harness start. */
export type CallReader = (message: Json) => ReplyCall[];

const MAX_INPUT_CHARACTERS = 2000;
const MAX_NAME_CHARACTERS = 256;
const MAX_OPEN_CALLS = 256;

/** A copy, since a slice would keep the whole of a long text in memory. */
function cut(value: unknown, characters: number): string {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  return text.length <= characters ? text : Buffer.from(text.slice(0, characters)).toString();
}

export function boundedCall(id: unknown, name: unknown, input: unknown): ReplyCall {
  return {
    id: cut(id, MAX_NAME_CHARACTERS),
    name: cut(name, MAX_NAME_CHARACTERS),
    input: cut(input, MAX_INPUT_CHARACTERS),
  };
}

const objectsOf = (list: unknown): Json[] => (Array.isArray(list) ? list.filter(isObject) : []);

function toolUsesIn(blocks: unknown): ReplyCall[] {
  return objectsOf(blocks).flatMap(({ type, id, name, input }) =>
    type === "tool_use" ? boundedCall(id, name, input) : [],
  );
}

export function anthropicCallReader(): CallReader {
  const open = new Map<number, { call: ReplyCall; pieces: string }>();
  const close = (indexes: number[]): ReplyCall[] =>
    indexes.flatMap((index) => {
      const block = open.get(index);
      open.delete(index);
      return block ? { ...block.call, input: block.pieces || block.call.input } : [];
    });
  return (message) => {
    const index = Number(message.index);
    switch (message.type) {
      case "content_block_start": {
        const [call] = toolUsesIn([message.content_block]);
        if (call) open.set(index, { call, pieces: "" });
        if (open.size > MAX_OPEN_CALLS) throw new Error("the model API began too many tool calls at once");
        return [];
      }
      case "content_block_delta": {
        const [block, piece] = [open.get(index), objectAt(message, "delta")?.partial_json];
        if (block && typeof piece === "string" && block.pieces.length < MAX_INPUT_CHARACTERS)
          block.pieces = cut(block.pieces + piece, MAX_INPUT_CHARACTERS);
        return [];
      }
      case "content_block_stop":
        return close([index]);
      case "message_delta":
      case "message_stop":
        return close([...open.keys()]);
      default:
        return toolUsesIn((objectAt(message, "message") ?? message).content);
    }
  };
}

function itemsIn({ type, object, item, output }: Json): unknown {
  if (type === "response.output_item.done") return [item];
  // A compaction's output is the history, whose calls are long over.
  return object === "response.compaction" ? [] : output;
}

/** What the provider runs itself, such as a web search, has no `call_id`. */
export const readOpenaiCalls: CallReader = (message) =>
  objectsOf(itemsIn(message)).flatMap((item) => {
    const kind = /^(.+)_call$/.exec(typeof item.type === "string" ? item.type : "")?.[1];
    if (!kind || item.call_id == null) return [];
    return boundedCall(item.call_id, item.name ?? kind, item.arguments ?? item.input ?? item.action ?? item.operation);
  });
