import { KeyObject, randomUUID, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type * as X509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/** A server's certificate and key, in PEM. */
export interface ServerIdentity {
  cert: string;
  key: string;
}

const newKeys = (extractable: boolean): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(ALGORITHM, extractable, ["sign", "verify"]);

/** From yesterday, since a remote computer's clock may be behind. No computer lasts until the end. */
const validity = (): { notBefore: Date; notAfter: Date } => ({
  notBefore: new Date(Date.now() - DAY_MS),
  notAfter: new Date(Date.now() + 365 * DAY_MS),
});

/** The certificate authority that one computer trusts. Its key cannot be exported, and ends with the computer. */
export class CertificateAuthority {
  readonly #x509: typeof X509;
  readonly #keys: webcrypto.CryptoKeyPair;
  readonly #root: X509.X509Certificate;
  readonly #issued = new Map<string, Promise<ServerIdentity>>();

  private constructor(x509: typeof X509, keys: webcrypto.CryptoKeyPair, root: X509.X509Certificate) {
    this.#x509 = x509;
    this.#keys = keys;
    this.#root = root;
  }

  static async create(): Promise<CertificateAuthority> {
    // Loaded late: they are slow to import, and the first changes the global Reflect. The second needs the first.
    await import("reflect-metadata");
    const x509 = await import("@peculiar/x509");
    const keys = await newKeys(false);
    const root = await x509.X509CertificateGenerator.createSelfSigned({
      ...validity(),
      name: `CN=turnhold proxy ${randomUUID()}`,
      keys,
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return new CertificateAuthority(x509, keys, root);
  }

  /** In PEM. */
  get certificate(): string {
    return this.#root.toString("pem");
  }

  /** Each is kept, so `host` must be one that a rule names, and never the guest's choice. */
  identityOf(host: string): Promise<ServerIdentity> {
    const identity = this.#issued.get(host) ?? this.#issue(host);
    this.#issued.set(host, identity);
    return identity;
  }

  async #issue(host: string): Promise<ServerIdentity> {
    const x509 = this.#x509;
    const { publicKey, privateKey } = await newKeys(true);
    const certificate = await x509.X509CertificateGenerator.create({
      ...validity(),
      // Not the host, which may be longer than a common name can be.
      subject: "O=turnhold proxy",
      issuer: this.#root.subjectName,
      publicKey,
      signingKey: this.#keys.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? "ip" : "dns", value: host }]),
        // Python from 3.13 refuses a certificate without it.
        await x509.AuthorityKeyIdentifierExtension.create(this.#keys.publicKey),
      ],
    });
    const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" });
    return { cert: certificate.toString("pem"), key: key.toString() };
  }
}
