import { fromLatin1 } from "../../guest/protocol/entries.js";
import { type Git, lookUp } from "./git.js";
import { type Config, parseConfig } from "./git-config.js";

const MAX_BYTES = 1 << 20;

/** The settings in a file of HEAD, such as `.gitmodules`, decoded as UTF-8. No link and no `include` is followed. */
export async function committedConfig(git: Git, name: string): Promise<Config> {
  const [blob] = await lookUp(git, [`HEAD:${name}`]);
  if (blob?.type !== "blob") return [];
  if (blob.size > MAX_BYTES) throw new Error("it is over 1 MiB");
  const listed = await git("config", "--no-includes", "--blob", blob.id, "--list", "-z");
  return parseConfig(listed).map(([key, value]) => [fromLatin1(key), fromLatin1(value)]);
}
