// Which breaks the changelog allows. Its newest release comes first, so all above a release's heading is later.

/** The first cell of each row that has a step, under "Upgrading" in the releases after this one. */
function listedChanges(changelog, version) {
  const lines = changelog.split("\n");
  const end = lines.indexOf(`## ${version}`);
  if (end < 0) throw new Error(`CHANGELOG.md has no heading "## ${version}".`);
  const changes = [];
  let isUpgrading = false;
  for (const line of lines.slice(0, end)) {
    if (/^#{2,3} /.test(line)) isUpgrading = line === "### Upgrading";
    const [, change, step] = line.match(/^\|(.+?)\|(.*)\|$/) ?? [];
    if (isUpgrading && step?.trim()) changes.push(change);
  }
  return changes;
}

/** Not followed by more of a word: "can no longer be ending" does not say "can no longer be end". */
const says = (text, sentence) =>
  text
    .split(sentence)
    .slice(1)
    .some((rest) => !/^\w/.test(rest));

/** Of the breaks of a version's programs, the shortest sentence of each that no later upgrade step lists. */
export function unlistedBreaks(breaks, changelog, version) {
  const changes = listedChanges(changelog, version);
  const isListed = (sentence) => changes.some((change) => says(change, sentence));
  return [...new Set(breaks.filter((sentences) => !sentences.some(isListed)).map(([shortest]) => shortest))];
}
