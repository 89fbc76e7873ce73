/** The call's number on each 64-bit CPU that Node runs on. On any other, -1 fails as "not implemented". */
const PRCTL_BY_ARCH: Partial<Record<string, number>> = {
  x64: 157,
  arm64: 167,
  riscv64: 167,
  loong64: 167,
  ppc64: 171,
  s390x: 172,
};

/** Perl after which the script adopts each orphan among its descendants. 36 is PR_SET_CHILD_SUBREAPER. */
export const BECOME_SUBREAPER = `syscall(${PRCTL_BY_ARCH[process.arch] ?? -1}, 36, 1, 0, 0, 0);`;
