import { createHash } from "node:crypto";

const MAGIC = 0xfeedfeed;
const VERSION = 2;
const TRUSTED_CERTIFICATE = 2;

/** That of Java's own store. It guards nothing, and Java asks for it only if it is given one. */
const PASSWORD = "changeit";
/** The format mixes these words into its checksum. */
const SALT = "Mighty Aphrodite";

function uint(value: number, bytes: 2 | 4): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

const text = (ascii: string): Buffer => Buffer.concat([uint(ascii.length, 2), Buffer.from(ascii)]);

/** Certificates in PEM as a JKS file, which every Java reads. None reads PEM. */
export function javaTrustStore(certificates: readonly string[]): Buffer {
  const entries = certificates.flatMap((pem, index) => {
    const der = Buffer.from(pem.replace(/-----[A-Z ]+-----/g, ""), "base64");
    const addedAt = Buffer.alloc(8);
    return [uint(TRUSTED_CERTIFICATE, 4), text(`ca${index}`), addedAt, text("X.509"), uint(der.length, 4), der];
  });
  const body = Buffer.concat([uint(MAGIC, 4), uint(VERSION, 4), uint(certificates.length, 4), ...entries]);
  const checksum = createHash("sha1").update(Buffer.from(PASSWORD, "utf16le").swap16()).update(SALT).update(body);
  return Buffer.concat([body, checksum.digest()]);
}
