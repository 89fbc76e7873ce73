import { spawn } from "node:child_process";
import { once } from "node:events";
import { lstatSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { block, DATA, extent, file, folder, tree } from "../../../test/support/captures.js";
import { type Guest, startGuest, streamOf, TRANSCRIPT } from "../../../test/support/checkpoint-guest.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { CHUNK, idOf } from "../../checkpoint/format/object.js";
import { endFrame, readStream, rootFrame } from "../../checkpoint/format/stream.js";

async function copyOf(guest: Guest, copy = startGuest()) {
  await copy.restore(await guest.capture({ full: true }));
  return copy;
}

async function contents(capture: Buffer) {
  const found = { data: "", skipped: undefined };
  for await (const record of readStream(streamOf(capture))) {
    if (record.type === "end") found.skipped = record.skipped;
    if (record.type === "block" && record.kind === CHUNK)
      found.data += record.objects.map((o) => o.subarray(1)).join("");
  }
  return found;
}

/** Returns once the file system's clock has moved on, so that no stamp is from its last tick. */
const TICK = "touch ../t1 ../t2; until [ ../t2 -nt ../t1 ]; do touch ../t2; done";

const AWKWARD = String.raw`set -e
printf a > $'\xff\xfe'; printf b > $'new\nline'; printf c > ' -x'; mkdir $'\xc3('; ln -s $'\x80/\xff' $'\xc3(/\x81'
mkdir empty; : > nothing; head -c 3000000 /dev/urandom > big; cp big twin; head -c 9000 /dev/zero > zeros
ln -s /etc/passwd absolute; ln -s missing dangling; ln -s . loop; ln -P dangling dangling2
mkdir -p shut/in ro sticky sgid/in; echo s > shut/in/f; echo r > ro/f; echo u > suid; ln shut/in/f hard; ln hard ro/hard
chmod 6755 suid; chmod 1777 sticky; chmod 2775 sgid; chmod 000 hard shut/in shut; chmod 444 ro/f; chmod 555 ro
touch -d @-1.000000001 big; touch -d @-0.25 twin; touch -h -d @-86400.123456789 dangling; touch -d @1.999999999 empty
touch -d @99999999999.000000007 nothing; touch -d @1234567890.123456789 .; chmod 510 .`;

test("awkward names, modes, links and times return exactly, over whatever was there", async () => {
  const [guest, copy] = [startGuest(), startGuest()];
  await guest.sh(AWKWARD);
  const before = await guest.describe();
  await copy.sh("mkdir -p big/x ../kept; echo k > ../kept/f; ln -s ../kept empty; chmod 000 big/x big .");
  await copyOf(guest, copy);
  expect(await copy.describe()).toBe(before);
  expect(await guest.describe()).toBe(before);
  expect(await copy.sh("cat ../kept/f; stat -c %u big")).toBe(`k\n${guest.user.uid ?? process.getuid()}\n`);
  expect(await copy.sh("stat -c %.9Y big nothing")).toBe(await guest.sh("stat -c %.9Y big nothing"));
});

test("without perl, a restore names what is missing and how to get it", async () => {
  const guest = startGuest();
  await guest.sh(AWKWARD);
  await expect(copyOf(guest, startGuest({ path: "/nowhere" }))).rejects.toMatchObject({
    code: "dependency_missing",
    message: expect.stringMatching(/needs perl.*Install perl in the image/),
  });
});

test("a restore fails, rather than leave wrong times, if perl does", async () => {
  const guest = startGuest();
  await guest.sh("echo a > f; mkdir ../bin; ln -s /bin/false ../bin/perl");
  await expect(copyOf(guest, startGuest({ path: `${guest.root}/bin` }))).rejects.toThrow("perl ended with 1");
});

test("paths far longer than PATH_MAX return, also over themselves, with a hard link from end to end", async () => {
  const guest = startGuest();
  const down = (action) => `perl -e 'for ((("n" x 250) x 40), ("d") x 300) { mkdir $_; chdir $_ or die } ${action}'`;
  const top = `${guest.workspace}/top`;
  await guest.sh(`echo deep > top; ${down(`link "${top}", "f" or die; utime 5, 5, "."; chmod 0500, "."`)}`);
  const copy = await copyOf(guest, await copyOf(guest));
  const list = "find . -printf '%d %f %y %m %n %T@\\n' | sort";
  expect(await copy.sh(list)).toBe(await guest.sh(list));
  expect(await copy.sh(down(`open F, "f"; print <F>, (stat F)[3]`))).toBe("deep\n2");
});

test("a sparse file needs no more room than it had, and its holes count towards no limit", async () => {
  const guest = startGuest();
  await guest.sh(`truncate -s 1T vast; truncate -s 9M spotty; truncate -s 5000 hollow; echo x > short; truncate -s 9000 short
    for at in 0 5000000 700000000000; do echo data | dd of=vast bs=1 seek=$at conv=notrunc; done
    for at in 4095 3000000 3100000; do echo data | dd of=spotty bs=1 seek=$at conv=notrunc; done`);
  const copy = await copyOf(guest);
  const look = "stat -c '%n %s %b' *; sha256sum s*; dd if=vast bs=1 skip=700000000000 count=5";
  expect(await copy.sh(look)).toBe(await guest.sh(look));
});

test("sockets and FIFOs are skipped, and listed every time", async () => {
  const guest = startGuest();
  await guest.sh(`mkdir d; mkfifo d/pipe; perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => "s")'; ${TICK}`);
  const skipped = { count: 2, paths: ["/workspace/d/pipe", "/workspace/s"] };
  expect(await contents(await guest.capture())).toMatchObject({ skipped });
  expect(await contents(await guest.capture())).toMatchObject({ skipped });
  expect(await (await copyOf(guest)).sh("find .")).toBe(".\n./d\n");
  await guest.sh("mkfifo $(seq 150)");
  expect((await contents(await guest.capture())).skipped).toMatchObject({ count: 152, paths: { length: 100 } });
});

test("of the runtime folder only conversations are captured, and never through a link", async () => {
  const guest = startGuest();
  await guest.say("said");
  await guest.sh(`cd ../runtime; echo KEY > claude/.credentials.json; mkdir -p codex other/sessions
    echo KEY > codex/auth.json; echo KEY > other/sessions/f; ln -s . codex/sessions; ln -s .. claude/projects/up`);
  expect((await contents(await guest.capture({ full: true }))).data).toBe("said\n");
  await guest.sh("cd ../runtime; rm -r codex; ln -s other codex");
  expect((await contents(await guest.capture({ full: true }))).data).toBe("said\n");

  const copy = startGuest();
  await copy.sh(`cd ../runtime; mkdir -p codex/sessions other/projects; ln -s other claude
    touch codex/sessions/old codex/config.toml other/projects/kept`);
  await copyOf(guest, copy);
  expect(await copy.sh(`cat ${TRANSCRIPT}; cd ../runtime; ls codex other/projects`)).toBe(
    "said\ncodex:\nconfig.toml\n\nother/projects:\nkept\n",
  );
});

const LOGINS = [
  ...[".claude/.credentials.json", ".claude/shell-snapshots/a.sh", ".claude/sessions/1.key", ".claude/backups/b"],
  ...[".claude.json.backup", ".codex/auth.json", ".codex/shell_snapshots/a.sh"],
];
const SETTINGS = [".claude/settings.json", ".claude/skills/sessions/SKILL.md", ".codex/config.toml", "app/auth.json"];
const write = (paths, text) => `for f in ${paths.join(" ")}; do mkdir -p $(dirname $f); echo ${text} > $f; done`;

test.each([
  ["as they are", ""],
  ["behind links", "mkdir -p dots/c; ln -s dots/c .claude; ln -s dots/json .claude.json"],
])("of the harnesses' files in HOME, %s, the settings are captured and the logins are not", async (_, links) => {
  const guest = startGuest();
  const config = { mcpServers: { mine: { command: "serve" } } };
  await guest.sh(`cd ../home; ${links}\n${write(SETTINGS, "setting")}; ${TICK}`);
  await guest.capture();
  await guest.sh(`cd ../home; ${write(LOGINS, "KEY")}
    echo '${JSON.stringify({ ...config, primaryApiKey: "KEY", customApiKeyResponses: { approved: ["KEY"] } })}' > .claude.json`);
  for (const full of [false, false, true])
    expect((await contents(await guest.capture({ full }))).data).not.toContain("KEY");
  const copy = await copyOf(guest);
  expect(await copy.sh(`cd ../home; cat ${SETTINGS.join(" ")}`)).toBe("setting\n".repeat(SETTINGS.length));
  expect(JSON.parse(await copy.sh("cat ../home/.claude.json"))).toEqual(config);
});

test("a HOME that shuts its owner out gives up no login", async () => {
  const guest = startGuest();
  // As in a computer, the guest has started before any command runs.
  await guest.capture();
  await guest.sh(`cd ../home; ${write(LOGINS, "KEY")}; echo kept > note; chmod 000 .`);
  expect((await contents(await guest.capture())).data).toBe("kept\n");
});

test("a ~/.claude.json that was cut short gives up no key", async () => {
  const guest = startGuest();
  await guest.sh(`echo '{"primaryApiKey": "KEY' > ../home/.claude.json`);
  expect((await contents(await guest.capture())).data).toBe("{}");
});

test("an unchanged HOME is neither read nor sent again", ALL_ONLY, async () => {
  const guest = startGuest();
  await guest.sh(`cd ../home; head -c 30000000 /dev/urandom > big; mkdir d; cd d; touch $(seq 2000); ${TICK}`);
  await guest.capture();
  for (const which of [guest, await copyOf(guest)]) {
    const { bytes, read } = await which.measure();
    expect([bytes.length < 500, read < 15_000_000]).toEqual([true, true]);
  }
});

test("a stream of format 1 restores, and leaves HOME alone", async () => {
  const guest = startGuest();
  await guest.sh("echo mine > ../home/note");
  const [files, header] = [tree(file("a", extent(DATA))), Buffer.from("THCS\x01\0\0\0")];
  const root = tree({ ...folder("workspace", files), mode: 0o755 });
  await guest.restore(
    Buffer.concat([header, block(files), block(root), rootFrame(idOf(root)), block(DATA), endFrame()]),
  );
  expect(await guest.sh("cat a ../home/note")).toBe("datamine\n");
});

test("only changed files are read again, after a capture, a restore, a full capture or a read", async () => {
  const guest = startGuest();
  await guest.sh(`head -c 30000000 /dev/urandom > big; ${TICK}`);
  const expectCheap = async (which: Guest, word: string) => {
    await which.sh(`echo ${word} > small`);
    const { bytes, read } = await which.measure();
    expect((await contents(bytes)).data).toBe(`${word}\n`);
    expect(read).toBeLessThan(15_000_000);
  };
  expect((await guest.measure()).read).toBeGreaterThan(30_000_000);
  await expectCheap(guest, "one");
  await guest.sh("echo two > small");
  const copy = await copyOf(guest);
  await expectCheap(guest, "two");
  await expectCheap(copy, "three");
  await guest.sh("cat big > /dev/null");
  await guest.capture();
  await expectCheap(guest, "four");
});

const [MMAP, READ] = process.arch === "arm64" ? [222, 63] : [9, 0];
/** Maps `f` and reads it, then copies four bytes of input into the mapping for as long as there are any. */
const MAPPER = `$| = 1; open F, "+<", "f" or die; $at = syscall ${MMAP}, 0, 4096, 3, 1, fileno F, 0;
  print unpack "P4", pack "Q", $at; print "." while syscall(${READ}, 0, $at, 4) > 0`;

test("a write through mmap is captured, although it moves neither mtime nor ctime", async () => {
  const guest = startGuest();
  await guest.sh(`printf 0000 > f; ${TICK}; cat f`);
  await guest.capture();
  const restored = await copyOf(guest);
  for (const which of [guest, restored]) {
    for (const word of ["1111", "2222", "3333"]) {
      await which.sh(TICK);
      await which.capture();
      await which.sh(`printf ${word} | perl -e '${MAPPER}'`);
      expect((await contents(await which.capture())).data).toBe(word);
    }
  }
});

test("a write through a mapping that outlives a capture is captured, even if its process has since ended", async () => {
  const guest = startGuest();
  await guest.sh("printf 0000 > f");
  const mapper = spawn("perl", ["-e", MAPPER], { ...guest.user, cwd: guest.workspace, env: { PATH: "/usr/bin:/bin" } });
  onTestFinished(() => void mapper.kill());
  await once(mapper.stdout, "data");
  for (const word of ["1111", "2222", "3333"]) {
    await guest.sh(TICK);
    await guest.capture();
    await guest.capture();
    mapper.stdin.write(word);
    await once(mapper.stdout, "data");
    if (word === "3333") await once(mapper.stdin.end() && mapper, "exit");
    expect((await contents(await guest.capture())).data).toBe(word);
  }
});

test("a capture that is too large or is abandoned puts modes back and leaves the base alone", async () => {
  const guest = startGuest();
  await guest.capture();
  await guest.sh("echo first > a; mkdir shut; head -c 12000000 /dev/urandom > shut/big; chmod 000 shut/big shut");
  await expect(guest.capture({ maxBytes: 5_000_000 })).rejects.toMatchObject({ code: "checkpoint_too_large" });
  await expect(guest.capture({ maxEntries: 2 })).rejects.toMatchObject({ code: "checkpoint_too_large" });
  await guest.measure({}, 2);
  expect(lstatSync(`${guest.workspace}/shut`).mode & 0o777).toBe(0);
  const whole = await guest.capture();
  expect(whole.length).toBeGreaterThan(12_000_000);
  expect(whole.includes("first")).toBe(true);
});

test("a stream that is short, damaged, incremental or something else gives checkpoint_corrupt", async () => {
  const [guest, copy] = [startGuest(), startGuest()];
  await guest.sh("head -c 100000 /dev/urandom > f");
  const good = await guest.capture({ full: true });
  const flipped = (at) => good.map((byte, index) => (index === at ? byte ^ 1 : byte));
  const bad = [0, 8, 60, 50_000, good.length - 1].map((length) => good.subarray(0, length));
  for (const stream of [...bad, ...[0, 4, 9, 40, 50_000].map(flipped), await guest.capture()]) {
    await expect(copy.restore(stream)).rejects.toMatchObject({ code: "checkpoint_corrupt" });
  }
  await copy.restore(good);
  expect(await copy.describe()).toBe(await guest.describe());
});

test("a restore that does not fit gives workspace_full", async () => {
  const guest = startGuest();
  await guest.sh("head -c 3000000 /dev/urandom > f");
  await expect(copyOf(guest, startGuest({ workspaceBytes: 1 << 20 }))).rejects.toMatchObject({
    code: "workspace_full",
  });
});

test("in a workspace large enough for a second thread, every kind of change is still seen", ALL_ONLY, async () => {
  const guest = startGuest();
  await guest.sh(`perl -e 'for $d ("a" .. "z") { mkdir $d; for (1 .. 1200) { open F, ">", "$d/$_" } }'; ${TICK}`);
  await guest.capture();
  // At the end of the walk, where that thread starts.
  await guest.sh(
    "cd z; echo new > 999; chmod 600 998; rm 997 996; mkdir 996; mv 995 9950; touch -d @1 994; cd ..; mv y yy",
  );
  const rootOf = async (capture: Buffer) => {
    for await (const record of readStream(streamOf(capture))) if (record.type === "root") return record.id;
    throw new Error("no root");
  };
  expect(await rootOf(await guest.capture())).toBe(await rootOf(await guest.capture({ full: true })));
});

test("a restore large enough for a second thread is exact, and says when it does not fit", ALL_ONLY, async () => {
  const guest = startGuest();
  const files = `for (1 .. 5000) { open F, ">", "\\xe9$_"; print F $_ x 500, "\\0" x ($_ % 9 ? 0 : 9000) }`;
  await guest.sh(`perl -e '${files}'; head -c 3000000 /dev/urandom > large; cp large same`);
  const full = await guest.capture({ full: true });
  const copy = startGuest();
  await copy.restore(full);
  expect(await copy.describe()).toBe(await guest.describe());
  await expect(startGuest({ workspaceBytes: 1 << 20 }).restore(full)).rejects.toMatchObject({ code: "workspace_full" });
});
