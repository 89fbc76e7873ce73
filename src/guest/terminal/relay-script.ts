import { BECOME_SUBREAPER } from "../subreaper.js";

/**
 * Node cannot make a pty, so Perl does. Its arguments are the columns, the rows, the folder, the shell and
 * the shell's environment. It copies between its standard streams and the pty, and exits with the shell's code. On
 * descriptor 3 it writes the shell's pid, and reads sizes of four bytes, of which 0 by 0 hangs up.
 *
 * No write blocks, so Ctrl-C gets in while output waits. The numbers are Linux's on every CPU but POWER:
 * 0x40045431 is TIOCSPTLCK, 0x80045430 TIOCGPTN, 0x5414 TIOCSWINSZ, 0x540E TIOCSCTTY, 0x5401 and 0x5402 TCGETS and
 * TCSETS, and 0x4000 IUTF8.
 */
export const RELAY_SCRIPT = String.raw`
use POSIX qw(:fcntl_h :sys_wait_h setsid dup2);
my ($cols, $rows, $dir, $shell, @env) = @ARGV;
$0 = "turnhold-terminal";
${BECOME_SUBREAPER}
open(my $control, "+<&=", 3) or die "$!\n";
fcntl($control, F_SETFD, FD_CLOEXEC);
sysopen(my $master, "/dev/ptmx", O_RDWR | O_NOCTTY) or die "/dev/ptmx: $!\n";
my ($number, $size, $modes) = (pack("i", 0), pack("S4", $rows, $cols), "");
ioctl($master, 0x40045431, $number) && ioctl($master, 0x80045430, $number) or die "/dev/ptmx: $!\n";
sysopen(my $slave, "/dev/pts/" . unpack("i", $number), O_RDWR | O_NOCTTY) or die "/dev/pts: $!\n";
ioctl($master, 0x5414, $size);
ioctl($slave, 0x5401, $modes);
substr($modes, 0, 4) |= pack("I", 0x4000);
ioctl($slave, 0x5402, $modes);

my $pid = fork // die "fork: $!\n";
if (!$pid) {
  setsid;
  ioctl($slave, 0x540E, 0);
  dup2(fileno $slave, $_) for 0 .. 2;
  %ENV = map { split /=/, $_, 2 } @env;
  chdir $dir;
  exec { $shell } $shell;
  print STDERR "$shell: $!\n";
  exit 127;
}
syswrite $control, "$pid\n";
$SIG{$_} = sub {} for qw(CHLD HUP INT QUIT TERM USR1 USR2 PIPE);
$SIG{ALRM} = sub { kill "KILL", $pid };
fcntl($_, F_SETFL, O_NONBLOCK) for $master, STDOUT;

my ($input, $output, $status) = ("", "");
until (defined $status) {
  my ($readable, $writable) = ("", "");
  if ($master) {
    vec($readable, 3, 1) = 1;
    length $input ? vec($writable, fileno $master, 1) : vec($readable, 0, 1) = 1;
    length $output ? vec($writable, 1, 1) : vec($readable, fileno $master, 1) = 1;
  }
  # The timeout is for a SIGCHLD that comes just before the call.
  if (select($readable, $writable, undef, 1) > 0) {
    if (vec $readable, 0, 1) { sysread(STDIN, $input, 4096) or exit 1 }
    if (vec $readable, fileno $master, 1) { sysread $master, $output, 65536 }
    if (vec $readable, 3, 1) {
      sysread($control, $size, 4) or exit 1;
      if ($size eq "\0\0\0\0") { close $master; undef $master; alarm 2 }
      else { $size = pack "S4", unpack "n2", $size; ioctl($master, 0x5414, $size) }
    }
    substr($input, 0, syswrite($master, $input) // 0, "") if $master && length $input;
    substr($output, 0, syswrite(STDOUT, $output) // 0, "") if length $output;
  }
  while ((my $ended = waitpid(-1, WNOHANG)) > 0) { $status = $? if $ended == $pid }
}
alarm 0;
# A background job may go on writing, so this takes no more than a pty can hold.
1 while $master && length $output < 131072 && sysread $master, $output, 65536, length $output;
fcntl(STDOUT, F_SETFL, 0);
print $output;
close STDOUT;

# What the shell left behind is asked to end, and killed after a second. Each round adopts the next generation.
for (my ($round, %asked) = 0; $round < 150 && (my $ended = waitpid(-1, WNOHANG)) >= 0; ) {
  next if $ended;
  opendir my $all, "/proc";
  for my $each (grep /^\d+$/, readdir $all) {
    open my $stat, "<", "/proc/$each/stat" or next;
    next if (<$stat> =~ /.*\) \S (\d+)/s)[0] != $$;
    kill $_, $each for $round >= 50 ? "KILL" : $asked{$each}++ ? () : ("HUP", "CONT");
  }
  select undef, undef, undef, 0.02;
  $round++;
}
exit($status & 127 ? 128 + ($status & 127) : $status >> 8);
`;
