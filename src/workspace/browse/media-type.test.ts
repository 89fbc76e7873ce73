import { expect, test } from "vitest";
import { mediaTypeOf } from "./media-type.js";

const ZIP = "PK\x03\x04\0";
const OFFICE = "application/vnd.openxmlformats-officedocument";

function typeOf(name, text) {
  async function* content() {
    yield Buffer.from(text, "latin1");
  }
  return mediaTypeOf({ content }, { name });
}

test.each([
  ["a.CSV", "a", "text/csv"],
  ["a.html", "a", "text/html"],
  ["a.json", "a", "application/json"],
  ["a.md", "a", "text/markdown"],
  ["a.svg", "a", "image/svg+xml"],
  ["a.tsv", "a", "text/tab-separated-values"],
  ["a.xml", "a", "application/xml"],
  ["a.docx", ZIP, `${OFFICE}.wordprocessingml.document`],
  ["a.pptx", ZIP, `${OFFICE}.presentationml.presentation`],
  ["a.xlsx", ZIP, `${OFFICE}.spreadsheetml.sheet`],
  ["a.html", ZIP, "application/zip"],
  ["a.html", "a\0", "application/octet-stream"],
])("the name %s tells what kind of file %j is", async (name, text, type) => {
  expect(await typeOf(name, text)).toBe(type);
});

test.each(["a.ts", "a.png", "a.pdf", "a.docx", "a.js", "a.css", "a.htm", "a.xhtml", "a.xsl", ".html", "html"])(
  "a text file named %s stays plain text",
  async (name) => expect(await typeOf(name, "<script>")).toBe("text/plain"),
);
