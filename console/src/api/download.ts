/** A link cannot carry a token, so the bytes are fetched first. */
export async function download(request: Promise<Response>, name: string): Promise<void> {
  // Never under a type that a browser would show: the URL has the console's origin.
  const bytes = new Blob([await (await request).blob()], { type: "application/octet-stream" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(bytes), download: name });
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}
