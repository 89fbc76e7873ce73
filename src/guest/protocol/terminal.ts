import { z } from "zod";

/** What follows the outcome on an `attach` channel of the type `terminal`: lines of JSON, with bytes in base64. */

export type TerminalCommand =
  { type: "input"; bytes: string } | { type: "resize"; cols: number; rows: number } | { type: "kill" };

export const terminalReportSchema = z.discriminatedUnion("type", [
  /** The offset of the next output. It comes first, and again whenever output had to be skipped. */
  z.object({ type: z.literal("at"), offset: z.int().min(0) }),
  z.object({ type: z.literal("output"), bytes: z.string() }),
  z.object({ type: z.literal("notice"), index: z.int().min(0), text: z.string().max(4000) }),
  /** The pty has this many more bytes of input. */
  z.object({ type: z.literal("received"), bytes: z.int().min(1) }),
  z.object({ type: z.literal("exit"), exitCode: z.int().min(0).max(255) }),
]);
export type TerminalReport = z.infer<typeof terminalReportSchema>;
