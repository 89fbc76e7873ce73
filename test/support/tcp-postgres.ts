import { join } from "node:path";
import pg from "pg";
import { findPostgres } from "../../src/db/embedded/binaries.js";
import { eventually } from "./agents.js";
import { privateServer } from "./private-server.js";

/** Makes `<name>.crt` and `<name>.key`, signed by `issuer` or else by itself. */
export function makeCertificate(server, name, commonName, issuer?) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
  const signed = issuer ? ["-CA", `${issuer}.crt`, "-CAkey", `${issuer}.key`] : [];
  server.run("openssl", "req", "-x509", ...key, ...signed, "-subj", `/CN=${commonName}`, "-out", `${name}.crt`);
}

/**
 * A Postgres on loopback, in which `postgres` needs no password. It offers TLS, as `localhost`, with a certificate from
 * the authority `ca.crt` in its folder.
 */
export async function tcpPostgres(hbaRules: string[] = []) {
  const server = await privateServer();
  const { binDir } = findPostgres();
  server.run(join(binDir, "initdb"), "-D", "data", "-U", "postgres", "--no-sync", "--encoding=UTF8", "--locale=C");
  makeCertificate(server, "ca", "authority");
  makeCertificate(server, "data/server", "localhost", "ca");
  server.write("data/pg_hba.conf", ["host all postgres all trust", ...hbaRules].join("\n"));
  const settings = ["listen_addresses=127.0.0.1", `port=${server.port}`, "unix_socket_directories=", "fsync=off"];
  const flags = [...settings, "ssl=on", "ssl_ca_file=../ca.crt"].flatMap((setting) => ["-c", setting]);
  await server.start("QUIT", join(binDir, "postgres"), "-D", "data", ...flags);
  const url = `postgres://postgres@127.0.0.1:${server.port}/postgres?sslmode=disable`;
  const sql = async (text) => {
    const client = new pg.Client(url).on("error", () => {});
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  };
  await eventually(() => sql("SELECT"));
  return { ...server, url, sql, psql: join(binDir, "psql") };
}
