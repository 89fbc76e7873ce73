import { readFile } from "node:fs/promises";
import type { SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import { type AttachedFile, attachmentNote, inspectAttachments } from "../attachments.js";
import type { TurnRequest } from "../turn.js";
import type { ClaudeSettings } from "./settings.js";

const DEFAULT_MAX_INLINE_BYTES = 4 * 2 ** 20;

/** Anthropic refuses a request over 32 MB, and base64 adds a third. */
const MAX_INLINE_TOTAL_BYTES = 20 * 2 ** 20;

export type PromptContent = SDKUserMessage["message"]["content"];
type Block = Exclude<PromptContent, string>[number];

async function blockOf({ path, mediaType }: AttachedFile): Promise<Block> {
  const source = { type: "base64", media_type: mediaType, data: await readFile(path, "base64") };
  return { type: mediaType === "application/pdf" ? "document" : "image", source } as Block;
}

/** The user's message: the images and PDFs that fit, where all attachments are, and the prompt. */
export async function promptContent({
  prompt,
  attachments,
  settings,
  note,
}: Pick<TurnRequest<ClaudeSettings>, "prompt" | "attachments" | "settings" | "note">): Promise<PromptContent> {
  const files = await inspectAttachments(attachments);
  if (files.length === 0 && !note) return prompt;
  const limit = settings.maxInlineBytes ?? DEFAULT_MAX_INLINE_BYTES;
  const shown: AttachedFile[] = [];
  let room = MAX_INLINE_TOTAL_BYTES;
  for (const file of files) {
    if (!file.mediaType || file.size > Math.min(limit, room)) continue;
    shown.push(file);
    room -= file.size;
  }
  // Claude Code looks for commands and @-mentions in the last block, which must not be the one with the file names.
  return [
    ...(await Promise.all(shown.map(blockOf))),
    ...[files.length > 0 && attachmentNote(files, shown), note, prompt].flatMap((text) =>
      text ? [{ type: "text", text } as const] : [],
    ),
  ];
}
