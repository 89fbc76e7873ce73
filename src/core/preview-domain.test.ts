import { expect, test } from "vitest";
import { cookieConflict, previewBase, previewDomainOf, previewDomainSchema, previewTokenIn } from "./preview-domain.js";

const TOKEN = "ab".repeat(20);

test.each([
  [undefined, "http://127.0.0.1:7777/api", "http://localhost:7777"],
  ["p.example", "https://api.test", "https://p.example"],
  ["p.example:81", "http://api.test:7777", "http://p.example:81"],
  ["https://p.example", "http://127.0.0.1:7777", "https://p.example"],
  ["https://p.example:8443/", undefined, "https://p.example:8443"],
  ["p.example", undefined, undefined],
])("under %s, a caller who reached %s gets previews at %s", (domain, reached, base) => {
  expect(previewBase(previewDomainOf(domain), reached)).toBe(base);
});

test.each(["", "*.p.example", "p.example/path", "10.0.0.1", "ftp://p.example", "p.example:99999", "a@p.example"])(
  "%j is no previewDomain",
  (text) => expect(previewDomainSchema.safeParse(text).success).toBe(false),
);

test.each([
  [`${TOKEN}.p.example`, TOKEN],
  [`${TOKEN.toUpperCase()}.P.example.:8080`, TOKEN],
  [`${TOKEN}.localhost:7777`, TOKEN],
  [`www.${TOKEN}.localhost`, `www.${TOKEN}`],
  ["turnhold.localhost:7777", undefined],
  [`${TOKEN}.p.example.other.example`, undefined],
  [`${TOKEN}p.example`, undefined],
])("the host %s has the token %s", (host, token) => {
  expect(previewTokenIn(host, previewDomainOf("p.example"))).toBe(token);
});

test.each([
  ["previews.example.com", "api.example.com:443", true],
  ["example.com", "example.com.", true],
  ["example.com", "a.b.example.com", true],
  ["p.example.co.uk", "example.co.uk", true],
  ["p.app.localhost", "app.localhost", true],
  ["previews.co.uk", "api.example.co.uk", false],
  ["example.net", "api.example.com", false],
  ["localhost", "localhost:7777", false],
  ["localhost", "app.localhost", false],
  ["p.example", "[::1]:7777", false],
])("that previews under %s could set cookies for %s is %s", (domain, host, conflicts) => {
  expect(cookieConflict(previewDomainOf(domain), host) !== undefined).toBe(conflicts);
});
