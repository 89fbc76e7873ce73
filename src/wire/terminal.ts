import { z } from "zod";
import type { ErrorCode } from "../core/errors.js";
import { MAX_TERMINAL_CELLS } from "../core/terminal.js";
import { authenticateSchema, pingSchema, type SignInFrame } from "./socket.js";

/** The WebSocket `/sessions/{id}/terminal`. Binary messages are the terminal's input and output, and text is JSON. */

export const terminalIdSchema = z.string().regex(/^[\w-]{1,64}$/, "must be 1 to 64 letters, digits, _ and -");

const cells = z.int().min(1).max(MAX_TERMINAL_CELLS);
const size = { cols: cells, rows: cells };

export const terminalActionSchema = z.discriminatedUnion(
  "action",
  [
    authenticateSchema,
    pingSchema,
    z.strictObject({
      action: z.literal("open"),
      /** Absent: a new terminal. */
      terminal_id: terminalIdSchema.optional(),
      /** Starts a terminal of that id if there is none, which makes the message safe to repeat. */
      create: z.boolean().default(false),
      ...size,
      /** How much of the output the client has. That much is left out of the replay. */
      offset: z.int().min(0).default(0),
      /** Output waits for `acknowledge`. A browser has no other way to slow a socket down. */
      acknowledges: z.boolean().default(false),
    }),
    z.strictObject({ action: z.literal("resize"), ...size }),
    z.strictObject({ action: z.literal("acknowledge"), bytes: z.int().min(0) }),
    z.strictObject({ action: z.literal("kill") }),
  ],
  "must be authenticate, ping, open, resize, acknowledge or kill",
);

export type TerminalAction = z.output<typeof terminalActionSchema>;
export type SentTerminalAction = z.input<typeof terminalActionSchema>;

export type TerminalFrame =
  | SignInFrame
  /** `offset` is that of the next byte of output. */
  | { event: "opened"; terminal_id: string; offset: number }
  /** This viewer fell too far behind another, and goes on at `offset`. */
  | { event: "skipped"; offset: number }
  /** `index` rises within a terminal, and the latest notices are sent again at each `open`. */
  | { event: "notice"; index: number; message: string }
  /** The terminal has this many more bytes of input. */
  | { event: "received"; bytes: number }
  | { event: "input_lost"; bytes: number; message: string }
  | { event: "exit"; exit_code: number }
  /** The terminal has gone with its computer. */
  | { event: "ended"; error: string; error_type: ErrorCode }
  | { event: "error"; error: string; error_type?: ErrorCode | undefined; status: number };
