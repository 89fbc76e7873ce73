import { isUtf8 } from "node:buffer";
import type { AssistantContent, FilePart, ModelMessage, ProviderMetadata, TextPart, ToolResultPart } from "ai";
import type { AttachmentInfo } from "../../core/run.js";
import { isMedia } from "../inputs/attachments.js";
import { callsIn, type Exchange, type ModelStep, type PlacedFile, placed } from "./exchange.js";

/** An exchange with the bytes of those of its attachments that the model is to be shown, by position. */
export interface ShownExchange extends Exchange {
  contents: ReadonlyMap<number, Uint8Array>;
}

export function isText(content: Uint8Array): boolean {
  return isUtf8(content) && !content.includes(0);
}

function attached(file: AttachmentInfo, content: Uint8Array | undefined): (TextPart | FilePart)[] {
  const tag = `<attached_file name=${JSON.stringify(file.name)}`;
  if (content && isMedia(file)) {
    const media: FilePart = { type: "file", data: content, mediaType: file.mediaType, filename: file.name };
    return [{ type: "text", text: `${tag} />` }, media];
  }
  const text = content && isText(content) ? new TextDecoder().decode(content) : "[Its content is not shown to you.]";
  return [{ type: "text", text: `${tag}>\n${text}\n</attached_file>` }];
}

function stepMessages(step: ModelStep, provider: string): ModelMessage[] {
  // One provider's signatures and reasoning mean nothing to another.
  const isOwn = step.provider === provider;
  const content: AssistantContent = [];
  for (const part of step.parts) {
    const providerOptions = isOwn ? (part.metadata as ProviderMetadata | undefined) : undefined;
    if (part.type === "call")
      content.push({ type: "tool-call", toolCallId: part.id, toolName: part.name, input: part.args, providerOptions });
    else if (part.type === "text" ? /\S/.test(part.text) : isOwn)
      content.push({ type: part.type, text: part.text, providerOptions });
  }
  // The APIs refuse an empty message, and reasoning that nothing follows.
  if (content.every(({ type }) => type === "reasoning")) return [];
  const results = callsIn(step).map(({ id, name }, at): ToolResultPart => {
    const { result = "", isError, note } = step.outcomes[at] ?? {};
    const value = `${result || "(empty)"}${note ? `\n\n${note}` : ""}`.toWellFormed();
    const output = { type: isError ? "error-text" : "text", value } as const;
    return { type: "tool-result", toolCallId: id, toolName: name, output };
  });
  const reply: ModelMessage = { role: "assistant", content };
  return results.length > 0 ? [reply, { role: "tool", content: results }] : [reply];
}

/** A conversation as the AI SDK takes it. Files are always bytes, never URLs. */
export function toMessages(conversation: ShownExchange[], provider: string): ModelMessage[] {
  return conversation.flatMap(({ prompt, attachments, contents, steps }): ModelMessage[] => {
    const said = (text: string, files: PlacedFile[]): ModelMessage => {
      const parts = files.flatMap((file) => attached(file, contents.get(file.position)));
      return { role: "user", content: [...parts, { type: "text", text: text.toWellFormed() }] };
    };
    return [
      said(prompt, placed(attachments)),
      ...steps.flatMap((step) => [
        ...(step.steers ?? []).map((steer) => said(steer.message, placed(steer.attachments, steer.firstPosition))),
        ...stepMessages(step, provider),
      ]),
    ];
  });
}
