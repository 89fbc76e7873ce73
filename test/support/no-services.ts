import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";

// Every service is either a process that a test starts, or named by one of these variables.
delete process.env.TURNHOLD_TEST_DATABASE_URL;
delete process.env.TURNHOLD_TEST_DOCKER_HOST;

for (const name of ["spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork"]) {
  childProcess[name] = (program) => {
    throw new Error(
      `A unit test may start no process, and this one starts ${program}. ` +
        "If it must, call needsPrograms() in its file, which leaves the file to npm test.",
    );
  };
}
syncBuiltinESMExports();
