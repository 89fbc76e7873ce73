// Runs one part. Each has a process to itself, so that none inherits another's heap or compiled code.
import { PARTS } from "./parts.js";

// By way of exit, whose hooks remove computers and folders.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const [name = "", setting = ""] = process.argv.slice(2);
await (await PARTS[name]?.load())?.default(JSON.parse(setting));
process.disconnect?.();
