import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { bundleVariables } from "../core/egress.js";
import { RUNTIME_DIR } from "../core/layout.js";
import { systemBundle } from "../core/system-roots.js";
import { javaTrustStore } from "./java-trust-store.js";

/** Outside every area, so that no checkpoint holds them. */
const BUNDLE = `${RUNTIME_DIR}/ca-bundle.pem`;
/** Node adds to its own roots, and every Node program parses this file as it starts, so it is kept short. */
const EXTRA = `${RUNTIME_DIR}/ca-extra.pem`;
const JAVA_STORE = `${RUNTIME_DIR}/ca-bundle.jks`;

function certificatesIn(file: string | undefined): string[] {
  try {
    const text = file ? readFileSync(file, "latin1") : "";
    return text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  } catch {
    // The programs that were pointed to it could not have read it either.
    return [];
  }
}

function write(file: string, content: string | Buffer): void {
  // The agent may have left a link or a folder there.
  rmSync(file, { force: true, recursive: true });
  writeFileSync(file, content);
}

/** Has the computer's programs trust the proxy's authority, beside the system's and those that the image names. */
export class Trust {
  readonly #env: NodeJS.ProcessEnv;
  /** As it was before it pointed to these files. */
  #original: NodeJS.ProcessEnv | undefined;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
  }

  /** Reaches the programs that start after it, so the first call has to come before the harness's first turn. */
  add(certificate: string): void {
    this.#original ??= { ...this.#env };
    const original = this.#original;
    const variables = bundleVariables(original);
    const system = certificatesIn(systemBundle());
    const named = [...new Set(variables.map((name) => original[name]))].flatMap(certificatesIn);
    const extra = [...certificatesIn(original.NODE_EXTRA_CA_CERTS), certificate];
    const all = [...new Set([...(system.length > 0 ? system : rootCertificates), ...named, ...extra])];
    write(BUNDLE, `${all.join("\n")}\n`);
    write(EXTRA, `${extra.join("\n")}\n`);
    write(JAVA_STORE, javaTrustStore(all));
    for (const name of variables) this.#env[name] = BUNDLE;
    this.#env.NODE_EXTRA_CA_CERTS = EXTRA;
    // Of two values Java takes the later, so a store that the image names stays in force.
    this.#env.JAVA_TOOL_OPTIONS = `-Djavax.net.ssl.trustStore=${JAVA_STORE} ${original.JAVA_TOOL_OPTIONS ?? ""}`.trim();
  }
}
