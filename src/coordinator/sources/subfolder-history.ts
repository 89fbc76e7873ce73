import { hash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { type Git, linesOf, lookUp, readObjects } from "./git.js";
import { writeIn } from "./new-repository.js";
import type { WorkTree } from "./work-tree.js";

/**
 * Writes the commits and annotated tags among `ids` again, with the folder as their whole tree, into the object folder
 * `into`. Resolves with each one's new id. Commits that left the folder alone are kept, so that counts stay the same.
 */
export async function narrowHistory(
  { prefix, objectFormat }: WorkTree,
  git: Git,
  ids: string[],
  into: string,
): Promise<Map<string, string>> {
  const store = async (type: string, body: string): Promise<string> => {
    const bytes = Buffer.from(`${type} ${body.length}\0${body}`, "latin1");
    const id = hash(objectFormat, bytes);
    await writeIn(into, `${id.slice(0, 2)}/${id.slice(2)}`, deflateSync(bytes));
    return id;
  };
  const order = linesOf(await git.fed(ids.join("\n"), "rev-list", "--topo-order", "--reverse", "--stdin"));
  const objects = await readObjects(git, [...new Set([...order, ...ids])]);
  const trees = await lookUp(
    git,
    order.map((id) => `${id}:${prefix.slice(0, -1)}`),
  );
  const emptyTree = await store("tree", "");
  const renamed = new Map<string, string>();
  for (const [at, { id, type, body }] of objects.entries()) {
    const cut = body.includes("\n\n") ? body.indexOf("\n\n") + 1 : body.length;
    const headers = body
      .slice(0, cut)
      .replace(/^(gpgsig\S*|mergetag) .*\n( .*\n)*/gm, "")
      .replace(/^tree \w+/, `tree ${trees[at]?.type === "tree" ? trees[at].id : emptyTree}`)
      .replace(/^(parent|object) (\w+)\n/gm, (_, key, old) => (renamed.has(old) ? `${key} ${renamed.get(old)}\n` : ""));
    const message = type === "tag" ? body.slice(cut).replace(/^-----BEGIN \w+ SIGNATURE.*/ms, "") : body.slice(cut);
    renamed.set(id, await store(type, headers + message));
  }
  return renamed;
}
