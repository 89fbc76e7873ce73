import { existsSync, readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";

/** Debian and Ubuntu; RHEL; Alpine and macOS. */
const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/** The file of this system's certificate authorities, if it has one. */
export function systemBundle(): string | undefined {
  return SYSTEM_BUNDLES.find((file) => existsSync(file));
}

/** The authorities that Node or this system trusts, in PEM. */
export function systemRoots(): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const files = [SSL_CERT_FILE || systemBundle(), NODE_EXTRA_CA_CERTS];
  const bundles = files.flatMap((file) => (file && existsSync(file) ? [readFileSync(file, "utf8")] : []));
  return [...rootCertificates, ...bundles];
}
