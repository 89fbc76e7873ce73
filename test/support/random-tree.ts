// Random edits to a folder, as bash scripts, and a description of a folder by tools that share no code with turnhold.
// Both run in the folder as its owner, and need bash, coreutils, findutils and perl.
import fc from "fast-check";

/** Any bytes as one bash word. */
const word = (bytes: string) =>
  `$'${Array.from(bytes, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`).join("")}'`;

// Few names, so that edits meet what earlier ones made.
const name = fc.oneof(
  { weight: 8, arbitrary: fc.constantFrom("a", "b", "c") },
  { weight: 2, arbitrary: fc.constantFrom("-x y", "\xff\xfe", "caf\xc3\xa9", "l\nf", "\\*'\"", "n".repeat(255)) },
);
const folder = fc.array(fc.constantFrom("d", "e", "\xe9"), { maxLength: 2 }).map((names) => [".", ...names].join("/"));
const path = fc.tuple(folder, name).map(([parent, last]) => word(`${parent}/${last}`));
const anything = fc.oneof({ weight: 3, arbitrary: path }, { weight: 1, arbitrary: folder.map(word) });
const size = fc.oneof(fc.nat(40), fc.nat(70_000), fc.constantFrom(4096, 16_384, 1 << 20, (1 << 20) + 1, 1_400_000));
const data = fc.tuple(fc.nat(3), size).map(([seed, length]) => `data ${seed} ${length}`);
const mode = fc.oneof(fc.constantFrom(0, 0o400, 0o500, 0o755, 0o4755, 0o2750, 0o1777), fc.nat(0o7777));
const time = fc
  .tuple(fc.integer({ min: -2_000_000_000, max: 2_100_000_000 }), fc.nat(999_999_999))
  .map(([seconds, nanoseconds]) => `@${seconds}.${String(nanoseconds).padStart(9, "0")}`);
const target = fc.constantFrom("a", "d", "missing", "\xff/\xfe", "/nowhere/at/all", "t".repeat(4095)).map(word);

const edit = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(path, data).map(([p, d]) => `room ${p} && ${d} > ${p}`) },
  fc.tuple(path, data).map(([p, d]) => `room ${p} && ${d} >> ${p}`),
  fc.tuple(path, data, size).map(([p, d, at]) => `room ${p} && ${d} | dd of=${p} ${SEEK}${at}`),
  // The size and the mtime stay as they were.
  path.map((p) => `[ -f ${p} ] && t=$(stat -c %y ${p}) && printf X | dd of=${p} ${SEEK}0 && touch -d "$t" ${p}`),
  fc.tuple(path, fc.oneof(size, fc.constant(20 << 20))).map(([p, n]) => `room ${p} && truncate -s ${n} ${p}`),
  path.map((p) => `room ${p} && mkdir ${p}`),
  fc.tuple(path, target).map(([p, to]) => `room ${p} && ln -sfT ${to} ${p}`),
  { weight: 2, arbitrary: fc.tuple(fc.nat(20), path).map(([n, p]) => `room ${p} && ln -PfT "$(pick ${n})" ${p}`) },
  fc.tuple(anything, anything).map(([from, to]) => `mv -fT ${from} ${to}`),
  fc.tuple(anything, path).map(([from, to]) => `room ${to} && cp -aT ${from} ${to}`),
  fc.nat(20).map((n) => `rm -f "$(pick ${n})"`),
  anything.map((p) => `rm -rf ${p}`),
  fc.nat(20).map((n) => `cat "$(pick ${n})" > /dev/null`),
  fc.tuple(anything, mode).map(([p, m]) => `[ ! -L ${p} ] && chmod 0${m.toString(8).padStart(4, "0")} ${p}`),
  fc.tuple(fc.nat(20), mode).map(([n, m]) => `f=$(pick ${n}) && [ ! -L "$f" ] && chmod ${m.toString(8)} "$f"`),
  fc.tuple(anything, time).map(([p, t]) => `touch -ch -d ${t} ${p}`),
  fc.tuple(fc.nat(20), time).map(([n, t]) => `touch -ch -d ${t} "$(pick ${n})"`),
  fc
    .tuple(folder.map(word), fc.nat(900))
    .map(([p, n]) => `mkdir -p ${p} && for i in $(seq ${n} 3 ${n + 1200}); do echo $i > ${p}/many$i; done`),
);

const SEEK = "conv=notrunc oflag=seek_bytes bs=64K seek=";

const PRELUDE = `export LC_ALL=C
data() { perl -e 'srand $ARGV[0]; print substr pack("L*", map { rand 2**32 } 0 .. $ARGV[1] / 4), 0, $ARGV[1]' "$1" "$2"; }
room() { mkdir -p "\${1%/*}"; }
pick() { find . ! -type d ! -name 'many*' | sort | awk -v n="$1" '{ f[NR - 1] = $0 } END { if (NR) print f[n % NR] }'; }
exec 2> /dev/null`;

/** A script of a few edits. One that the folder's state does not allow is passed over, and the script exits with 0. */
export const editScript = fc
  .array(edit, { minLength: 1, maxLength: 12, size: "max" })
  .map((edits) => [PRELUDE, ...edits, "exit 0"].join("\n"));

/**
 * Prints, as ASCII, every entry's name, type, mode, mtime, target, size, hash and hard links. It leaves out sockets
 * and FIFOs. It opens up unreadable entries for a moment, and it reads every file, which moves ctimes and atimes.
 */
export const DESCRIBE_SCRIPT = String.raw`export LC_ALL=C
perl -e '
  sub shown { $_[0] =~ s/([^!-~]|%)/sprintf "%%%02x", ord $1/ger }
  sub output { open my $out, "-|", @_ or die; local $/; my $text = <$out>; close $out or die "@_ failed"; $text }
  sub walk {
    my ($shown) = @_;
    my @fields = split /\0/, output("find", ".", "-mindepth", 1, "-maxdepth", 1, "-printf", q{%f\0%y\0%m\0%T@\0%i\0%s\0%l\0}), -1;
    my (%entries, %hashes);
    while (@fields > 1) { my $name = shift @fields; $entries{$name} = [splice @fields, 0, 6] }
    my @files = grep { $entries{$_}[0] eq "f" } keys %entries;
    my @shut = grep { !(oct($entries{$_}[1]) & 0400) } @files;
    chmod 0400, @shut;
    if (@files) { /^(\w+)  (.*)$/s and $hashes{$2} = $1 for split /\0/, output("sha256sum", "-z", map "./$_", @files) }
    chmod oct $entries{$_}[1], $_ for @shut;
    for my $name (sort keys %entries) {
      my ($type, $mode, $time, $inode, $size, $target) = @{$entries{$name}};
      my $path = "$shown/" . shown($name);
      if ($type eq "d") { print "$path d $mode $time\n"; enter($name, oct $mode, $path) }
      elsif ($type =~ /[fl]/) { print "$path $type $mode $time $size ", $hashes{"./$name"} // shown($target), " ", $first{$inode} //= $path, "\n" }
    }
  }
  sub enter {
    my ($name, $mode, $shown) = @_;
    my $shut = ($mode & 0500) != 0500;
    chmod $mode | 0500, $name if $shut;
    chdir $name or die "$shown: $!";
    walk($shown);
    chdir "..";
    chmod $mode, $name if $shut;
  }
  print output("stat", "-c", ". d %a %.9Y", $ARGV[0]);
  enter($ARGV[0], (stat $ARGV[0])[2] & 07777, ".");
' "$PWD"`;
