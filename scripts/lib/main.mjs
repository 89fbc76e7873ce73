// An old Node must get as far as the check below. So this file and the entry scripts use no recent syntax, and load
// everything else with import().

export const say = (text) => process.stderr.write(`${text}\n`);

/** A failure whose message says all there is to say, so it is shown without a stack. */
export class SetupError extends Error {}

export function main(work) {
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    say(`turnhold needs Node 20.19 or later, and this is ${process.versions.node}. Install a newer Node.`);
    process.exit(1);
  }
  work().catch((error) => {
    console.error(error instanceof SetupError ? error.message : error);
    process.exit(1);
  });
}
