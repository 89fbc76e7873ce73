import { hash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { type Git, linesOf, lookUp, readObjects } from "./git.js";
import { writeIn } from "./new-repository.js";
import type { WorkTree } from "./work-tree.js";

const headersOf = (body: string): string => `${body.split("\n\n", 1)[0]?.trimEnd()}\n`;

const parentsOf = (body: string): string[] => headersOf(body).match(/(?<=^parent )\w+/gm) ?? [];

/** The lines of these keys. Signatures, and whatever else a tool has added, are left out. */
const linesFor = (keys: string, body: string): string =>
  (headersOf(body).match(new RegExp(`^(${keys}) [^\n]*\n`, "gm")) ?? []).join("");

/** Their times stay, since git orders history and chooses among tags by them. */
const anonymous = (lines: string): string =>
  lines.replace(/^(author|committer|tagger) [^\n]*>/gm, "$1 turnhold <agent@turnhold.invalid>");

/** The folder's tree in each commit. One whose files a shallow or partial clone lacks is not listed. */
async function treesOf(git: Git, commits: string[], prefix: string, emptyTree: string): Promise<Map<string, string>> {
  const names = commits.flatMap((id) => [`${id}:`, `${id}:${prefix.slice(0, -1)}`]);
  const found = await lookUp(git, names);
  return new Map(
    commits.flatMap((id, at) => {
      const [top, folder] = found.slice(at * 2, at * 2 + 2);
      return top ? [[id, folder?.type === "tree" ? folder.id : emptyTree]] : [];
    }),
  );
}

/**
 * Writes the commits and annotated tags among `ids` again, with the folder as their whole tree, into the object folder
 * `into`. Resolves with each one's new id. Only a commit that changed the folder keeps its message and its author:
 * the others, and tags, tell of the rest of the repository, and are there so that counts stay the same.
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
  const [commits, tags] = [objects.slice(0, order.length), objects.slice(order.length)];
  const emptyTree = await store("tree", "");
  const withParents = new Set(commits.flatMap(({ id, body }) => [id, ...parentsOf(body)]));
  const trees = await treesOf(git, [...withParents], prefix, emptyTree);

  const renamed = new Map<string, string>();
  for (const { id, body } of commits) {
    const [tree, parents] = [trees.get(id), parentsOf(body)];
    const earlier = parents.length > 0 ? parents.map((parent) => trees.get(parent)) : [emptyTree];
    const links = parents.flatMap((parent) => (renamed.has(parent) ? `parent ${renamed.get(parent)}\n` : []));
    const words =
      tree && earlier.every((other) => other && other !== tree)
        ? linesFor("author|committer|encoding", body) + body.slice(headersOf(body).length)
        : `${anonymous(linesFor("author|committer", body))}\nIn place of commit ${id}\n`;
    renamed.set(id, await store("commit", `tree ${tree ?? emptyTree}\n${links.join("")}${words}`));
  }
  // A tag may be of another tag.
  const targets = await lookUp(
    git,
    tags.map(({ id }) => `${id}^{commit}`),
  );
  for (const [at, { id, body }] of tags.entries()) {
    const target = `object ${renamed.get(targets[at]?.id ?? "")}\ntype commit\n`;
    renamed.set(id, await store("tag", `${target}${anonymous(linesFor("tag|tagger", body))}\n`));
  }
  return renamed;
}
