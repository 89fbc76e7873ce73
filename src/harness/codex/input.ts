import { attachmentNote, inspectAttachments } from "../attachments.js";
import type { InputPart } from "./protocol.js";

/** Images go by path: one sent as data would come back in a notification, as a line of many megabytes. */
export async function inputOf(text: string, attachments: readonly string[]): Promise<InputPart[]> {
  const files = await inspectAttachments(attachments);
  const images = files.filter(({ mediaType }) => mediaType?.startsWith("image/"));
  const texts = files.length > 0 ? [attachmentNote(files, images), text] : [text];
  return [
    ...images.map(({ path }): InputPart => ({ type: "localImage", path })),
    ...texts.map((text): InputPart => ({ type: "text", text })),
  ];
}
