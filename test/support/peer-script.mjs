// An owner whose computers echo. It prints its id, and has nothing left to do once its input ends.
import { PassThrough } from "node:stream";
import { Peers } from "../../dist/computers/peers.js";
import { Database } from "../../dist/db/database.js";

const [connectionString, schema] = process.argv.slice(2);
const db = await Database.open({ connectionString }, schema, 2);
new Peers(db, async () => new PassThrough());
console.log(db.replicaId);
process.stdin.resume();
