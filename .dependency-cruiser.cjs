/** What each folder under src/ may import, besides itself and core/. */
const STORED = ["db", "checkpoint", "queue", "sessions"];
const COMPUTER = ["harness", "guest", "sandbox", "gateway"];
const AGENTS = ["turn", "computers", "workspace", ...COMPUTER, ...STORED, "wire"];
const MAY_IMPORT = {
  core: [],
  wire: [],
  db: [],
  harness: [],
  checkpoint: ["db", "harness"],
  guest: ["harness", "checkpoint"],
  sandbox: ["harness", "checkpoint", "guest"],
  gateway: ["harness"],
  queue: ["db"],
  sessions: ["db", "checkpoint", "queue"],
  workspace: [...STORED, "guest", "gateway"],
  computers: [...STORED, ...COMPUTER],
  turn: ["computers", "workspace", ...STORED, ...COMPUTER],
  agents: AGENTS,
  compose: ["agents", ...AGENTS],
  server: ["compose", "agents", "turn", "workspace", ...STORED, "wire"],
  cli: ["server", "compose", "agents", ...AGENTS, "tools", "client", "testing"],
  tools: [],
  client: ["wire"],
  testing: ["checkpoint", "sandbox"],
};

const folders = (names) => `^src/(${names.join("|")})/`;
const rule = (name, comment, from, to) => ({ name, comment, severity: "error", from, to });

module.exports = {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([folder, allowed]) =>
      rule(
        `direction-of-${folder}`,
        `${folder}/ may import only: ${["core", ...allowed].join(", ")}.`,
        { path: folders([folder]) },
        { path: "^(src|test|bench|scripts)/", pathNot: folders([folder, "core", ...allowed]) },
      ),
    ),
    rule(
      "guest-takes-only-the-format",
      "The rest of checkpoint/ is the host's.",
      { path: folders(["guest", "sandbox"]) },
      { path: folders(["checkpoint"]), pathNot: "^src/checkpoint/format/" },
    ),
    rule(
      "host-takes-only-the-protocol",
      "The rest of guest/ runs in a computer.",
      { path: "^src/", pathNot: folders(["guest"]) },
      { path: folders(["guest"]), pathNot: "^src/guest/protocol/" },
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
      { path: "^src/", pathNot: ["^src/client/index\\.ts$", "^src/core/(chart|media-type)\\.ts$"] },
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
