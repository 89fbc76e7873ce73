import { z } from "zod";

/**
 * The author and committer of the commits made in a computer, unless the repository or `~/.gitconfig` names another.
 *
 * @example
 * const gitIdentity: GitIdentity = { name: "Review Bot", email: "bot@example.com" };
 */
export interface GitIdentity {
  name: string;
  email: string;
}

const text = z
  .string()
  .max(1024)
  .refine((value) => !value.includes("\0"), "must not contain NUL");

/** @internal */
export const gitIdentitySchema: z.ZodType<GitIdentity> = z.object({
  // Git trims these characters from a name, and refuses to commit if nothing is left.
  name: text.refine((name) => /[^\s.,:;<>"\\']/.test(name), "must hold more than spaces and punctuation"),
  email: text.regex(/\S/, "must not be empty"),
});
