import { randomId } from "./connection.js";

const quoted = (name: string): string => `"${name.replace(/["\\\r\n]/g, "_")}"`;

/** A form with its text exactly as given. FormData would turn every line break of a message into CRLF. */
export function multipart(fields: object, files: [field: string, file: Blob & { name?: string }][]): Blob {
  const boundary = `turnhold-${randomId()}`;
  const head = (name: string): string => `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}`;
  const texts = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${head(name)}\r\n\r\n${typeof value === "string" ? value : JSON.stringify(value)}\r\n`);
  const uploads = files.flatMap(([name, file]) => [
    `${head(name)}; filename=${quoted(file.name || "file")}\r\n`,
    `Content-Type: ${file.type || "application/octet-stream"}\r\n\r\n`,
    file,
    "\r\n",
  ]);
  return new Blob([...texts, ...uploads, `--${boundary}--\r\n`], { type: `multipart/form-data; boundary=${boundary}` });
}

/** A request's content: JSON, unless it has files. */
export function fieldsWithFiles(
  fields: object,
  files: [field: string, file: Blob][],
): { body: Blob } | { json: object } {
  return files.length > 0 ? { body: multipart(fields, files) } : { json: fields };
}
