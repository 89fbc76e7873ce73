import { z } from "zod";

/**
 * What came of `session.exec`.
 *
 * @example
 * const { exec } = await session.exec("npm test");
 * if (exec?.exitCode !== 0) console.log(exec?.stderr);
 */
export interface CommandResult {
  /** As a shell gives it: 128 plus the number of the signal that ended the command. */
  exitCode: number;
  stdout: string;
  stderr: string;
  /** One of the two was too long. It has its start and its end, and a line between them that says how much is missing. */
  truncated: boolean;
  /** It was killed after its `timeoutSeconds`. */
  timedOut: boolean;
}

export type OutputName = "stdout" | "stderr";

/** Linux refuses one argument or variable of 128 KiB. */
const MAX_TEXT_BYTES = 100_000;
const MAX_VARIABLES = 200;
const A_DAY = 86_400;

const fits = (text: string): boolean => new TextEncoder().encode(text).length <= MAX_TEXT_BYTES;

const text = z
  .string()
  .refine((it) => !it.includes("\0") && it.isWellFormed(), "must not contain NUL or an unpaired surrogate");

/** What a command is given, the same in the library and over HTTP. */
export const execFields = {
  command: text
    .regex(/\S/, "must not be empty")
    .refine(fits, `must be at most ${MAX_TEXT_BYTES} bytes. Upload a longer script, and run that`),
  cwd: text.min(1).max(4096),
  env: z
    .record(z.string(), text)
    .refine(
      (env) => Object.keys(env).every((name) => /^[A-Za-z_]\w*$/.test(name)),
      "must have names of letters, digits and _, which do not begin with a digit",
    )
    .refine(
      (env) => Object.keys(env).length <= MAX_VARIABLES && fits(Object.entries(env).join()),
      `must have at most ${MAX_VARIABLES} variables, and ${MAX_TEXT_BYTES} bytes in all`,
    ),
  timeoutSeconds: z.number().positive().max(A_DAY),
};
