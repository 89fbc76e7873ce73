import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import {
  type ConnectionOptions,
  checkServerIdentity,
  createSecureContext,
  type PeerCertificate,
  type SecureContext,
} from "node:tls";
import { messageOf } from "../../core/errors.js";
import { systemRoots } from "../../core/system-roots.js";
import { cannotConnect } from "./failure.js";
import { choice, type Host, type Parameters } from "./url.js";

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
type Mode = (typeof MODES)[number];

const VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"] as const;

function modeOf(parameters: Parameters): Mode {
  // pg's own word, which Heroku's guide for Node recommends.
  const given = parameters.sslmode === "no-verify" ? "require" : choice(parameters, "sslmode", MODES);
  if (parameters.sslrootcert !== "system") return given ?? "prefer";
  if (given === undefined || given === "verify-full") return "verify-full";
  throw cannotConnect(
    "With sslrootcert=system, sslmode must be verify-full: anyone can get a public certificate for some other name.",
  );
}

/** The file that a parameter names, which has to be there, or else libpq's usual one, if that is. */
function fileOf(parameters: Parameters, name: string, usualName: string): string | undefined {
  const usual = join(homedir(), ".postgresql", usualName);
  const file = parameters[name] ?? (existsSync(usual) ? usual : undefined);
  try {
    return file && readFileSync(file, "utf8");
  } catch (cause) {
    const reason = file?.includes("-----BEGIN") ? "it is the text of a file" : messageOf(cause);
    throw cannotConnect(`The database's ${name} could not be read (${reason}). Give the path of a PEM file.`);
  }
}

/** Undefined where the server's certificate goes unchecked. */
function rootsOf(parameters: Parameters, mode: Mode): string | string[] | undefined {
  if (parameters.sslrootcert === "system") return systemRoots();
  const roots = fileOf(parameters, "sslrootcert", "root.crt");
  if (roots?.includes("CERTIFICATE-----")) return roots;
  if (roots !== undefined) throw cannotConnect("The database's sslrootcert holds no certificate. Give a PEM file.");
  if (mode === "verify-ca") {
    throw cannotConnect("sslmode=verify-ca needs sslrootcert. Give your provider's authority, or use verify-full.");
  }
  return mode === "verify-full" ? systemRoots() : undefined;
}

function contextOf(parameters: Parameters, ca: string | string[] | undefined): SecureContext {
  const sendsNone = choice(parameters, "sslcertmode", ["allow", "disable"]) === "disable";
  const cert = sendsNone ? undefined : fileOf(parameters, "sslcert", "postgresql.crt");
  const key = cert && fileOf(parameters, "sslkey", "postgresql.key");
  if (cert && !key) throw cannotConnect("The database's sslcert has no key. Set sslkey to the path of its key.");
  const options = {
    ca,
    cert,
    key,
    passphrase: parameters.sslpassword,
    crl:
      ca &&
      fileOf(parameters, "sslcrl", "root.crl")
        ?.match(/-----BEGIN.*?-----END X509 CRL-----/gs)
        ?.slice(),
    minVersion: choice(parameters, "ssl_min_protocol_version", VERSIONS),
    maxVersion: choice(parameters, "ssl_max_protocol_version", VERSIONS),
  };
  try {
    return createSecureContext(options);
  } catch (cause) {
    const remedy = "Check that sslcert and sslkey are a pair in PEM, and give sslpassword if the key is encrypted.";
    throw cannotConnect(`The database's TLS files cannot be used (${messageOf(cause)}). ${remedy}`, cause);
  }
}

/** Unlike Node, libpq also finds an IP address that is written as a DNS name or as the common name. */
function checkName(name: string, certificate: PeerCertificate): Error | undefined {
  const others = certificate.subjectaltname?.split(", ") ?? [];
  const isCommonName = certificate.subject?.CN === name && !others.some((other) => /^(IP Address|DNS):/.test(other));
  return isCommonName || others.includes(`DNS:${name}`) ? undefined : checkServerIdentity(name, certificate);
}

/**
 * The ways to try a host, in order, where `false` is without TLS. The files are read for each connection, so that
 * certificates can be replaced under a running server.
 */
export function tlsTries(parameters: Parameters, { name, address }: Host): (ConnectionOptions | false)[] {
  const mode = modeOf(parameters);
  if (mode === "disable" || address.startsWith("/")) return [false];
  const optional = mode === "allow" || mode === "prefer";
  if (optional && parameters.sslnegotiation === "direct") {
    throw cannotConnect("sslnegotiation=direct needs sslmode=require or stricter.");
  }
  const ca = rootsOf(parameters, mode);
  const tls: ConnectionOptions = {
    secureContext: contextOf(parameters, ca),
    rejectUnauthorized: ca !== undefined,
    checkServerIdentity: (_, certificate) => (mode === "verify-full" ? checkName(name, certificate) : undefined),
    ...(name !== address && { servername: name }),
  };
  if (!optional) return [tls];
  return mode === "allow" ? [false, tls] : [tls, false];
}
