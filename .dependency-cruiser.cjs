/** What each folder under src/ may import, besides itself and protocol/. */
const COORDINATED = ["runs", "checkpoint", "sandbox", "gateway"];
const COMPOSED = ["coordinator", ...COORDINATED, "db", "harness"];
const MAY_IMPORT = {
  protocol: [],
  harness: [],
  guest: ["harness"],
  db: [],
  runs: ["db"],
  checkpoint: ["db"],
  sandbox: [],
  gateway: [],
  coordinator: [...COORDINATED, "db"],
  components: COMPOSED,
  server: ["components", ...COMPOSED],
  cli: ["server", "components", ...COMPOSED, "tools", "client", "testing"],
  tools: [],
  client: [],
  testing: [],
};

const folders = (names) => `^src/(${names.join("|")})/`;
const rule = (name, comment, from, to) => ({ name, comment, severity: "error", from, to });

module.exports = {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([folder, allowed]) =>
      rule(
        `direction-of-${folder}`,
        `${folder}/ may import only: ${["protocol", ...allowed].join(", ")}.`,
        { path: folders([folder]) },
        { path: "^(src|test|bench|scripts)/", pathNot: folders([folder, "protocol", ...allowed]) },
      ),
    ),
    rule(
      "coordinator-takes-only-types-from-db",
      "SQL belongs in runs/ and checkpoint/.",
      { path: folders(["coordinator"]) },
      { path: folders(["db"]), dependencyTypesNot: ["type-only"] },
    ),
    rule(
      "every-folder-has-a-place",
      "Add a new folder to MAY_IMPORT.",
      { path: "^src/", pathNot: [folders(Object.keys(MAY_IMPORT)), "^src/index\\.ts$"] },
      {},
    ),
    rule(
      "console-uses-the-client",
      "The console has the public API and no more.",
      { path: "^console/src/" },
      { path: "^src/", pathNot: ["^src/client/index\\.ts$", "^src/protocol/(chart|media-type)\\.ts$"] },
    ),
    rule("no-cycles", "Move what both need into a third file.", { path: "^(src|console)/" }, { circular: true }),
    rule("no-unresolved", "The import names nothing that exists.", { path: "^src/" }, { couldNotResolve: true }),
  ],
  options: {
    exclude: { path: "^(src|console)/.*\\.test\\.ts$" },
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default", "types"] },
  },
};
