import { expect, test } from "vitest";
import { readSubmoduleUrl } from "./repository-url.js";

const WEB = "https://example.com/acme/app.git";

test.for([
  ["../lib.git", WEB, "https://example.com/acme/lib.git"],
  ["./lib/", `${WEB}/`, `${WEB}/lib`],
  ["../../other/lib", WEB, "https://example.com/other/lib"],
  ["./lib", "https://example.com/", "https://example.com/lib"],
  ["../../other/lib", "git@example.com:acme/app", "git@example.com:other/lib"],
  ["../lib", "git@example.com:/srv/app", "git@example.com:/srv/lib"],
  ["../lib", "ssh://git@example.com:2222/acme/app", "ssh://git@example.com:2222/acme/lib"],
  ["../a lib", "file:///srv/app", "file:///srv/a%20lib"],
  ["/srv/a lib", "file:///srv/app", "file:///srv/a%20lib"],
  ["HTTPS://Example.com:443/a/../lib", WEB, "https://example.com/lib"],
  ["git@example.com:acme/lib.git", WEB, "https://example.com/acme/lib.git"],
  ["ssh://git@example.com/acme/lib.git", WEB, "https://example.com/acme/lib.git"],
  ["git@example.org:acme/lib.git", WEB, "git@example.org:acme/lib.git"],
  ["../../../example.org/lib", WEB, undefined],
  ["https://user:secret@example.com/lib", WEB, undefined],
  ["https://example.com/a%2flib", WEB, undefined],
  ["../lib?", WEB, undefined],
  ["git://example.com/lib", WEB, undefined],
  ["ext::true", WEB, undefined],
  ["--upload-pack=true", WEB, undefined],
])("the submodule %s of %s is at %s", ([text, parent, url]) => {
  expect(readSubmoduleUrl(text, parent).url).toBe(url);
});
