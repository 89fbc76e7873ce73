const TIERS = ["unit", "once", "all", "rest"] as const;

/** `once` is `npm test`, and `rest` is what that leaves to `all`. The others are named as their npm scripts are. */
export function tier() {
  const name = process.env.TURNHOLD_TEST_TIER ?? "once";
  const known = TIERS.find((each) => each === name);
  if (!known) throw new Error(`TURNHOLD_TEST_TIER is "${name}". Set it to one of: ${TIERS.join(", ")}`);
  return known;
}

/**
 * Options for a test or a suite that repeats. `npm test` runs only the cases given, each as words of the case's full
 * name. A test's own mark replaces its suite's.
 *
 * @example test.for(HARNESSES)("%s commits", onceOn("docker claude", "local codex"), async (kind) => {});
 */
export function onceOn(...cases: string[]) {
  const markedAt = new Error().stack.split("\n")[2].trim();
  return { meta: { onceOn: cases, markedAt } };
}

/** Options for a soak, or a slow test of a fault or a corner. A faster test has to cover the feature in `npm test`. */
export const ALL_ONLY = onceOn();

/** How many rounds a property test makes. Call it in the test file itself, which is how `rest` knows to run it again. */
export const rounds = (once: number, all: number) => (tier() === "all" || tier() === "rest" ? all : once);
