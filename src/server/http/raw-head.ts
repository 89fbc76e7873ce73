import { STATUS_CODES } from "node:http";

/** The head of an answer on a socket that Node has handed over for an upgrade. Any but a 101 is the socket's last. */
export function rawHead(status: number, headers: [name: string, value: string | number][]): Buffer {
  const fields = status === 101 ? headers : [...headers, ["connection", "close"]];
  const lines = [`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ""}`, ...fields.map((field) => field.join(": "))];
  return Buffer.from(`${lines.join("\r\n")}\r\n\r\n`, "latin1");
}
