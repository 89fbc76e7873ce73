import { expect, test } from "vitest";
import { startApi } from "./support/http.js";

test("the API's document and its page list the FileSystem routes right after the Database routes", async () => {
  const api = await startApi();
  const inDocument = [...new Set((await api.operations()).map(({ tags }) => tags[0]))];
  expect(inDocument.join()).toContain("Database,FileSystem");
  const { body } = await api.get("/docs");
  expect(body).toMatch(/>Database<\/h2>((?!<h2).)*<h2[^>]*>FileSystem</s);
});
