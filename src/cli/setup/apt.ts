/**
 * Installs the packages given as arguments, as root. Left alone, Debian would also create a system cluster, and start
 * it and a Docker, Podman or PgBouncer service now and at every boot. turnhold runs private ones, so for this one
 * install it prevents that.
 */
export const APT_SCRIPT = `
cluster=/etc/postgresql-common/createcluster.d/turnhold.conf
policy=/usr/sbin/policy-rc.d
trap 'rm -f $cluster; grep -qs "^# turnhold" $policy && rm -f $policy' EXIT
trap 'exit 130' INT TERM HUP
umask 022
case " $* " in *" postgresql"*)
  mkdir -p "$(dirname $cluster)" && echo 'create_main_cluster = false' > $cluster
esac
units=
case " $* " in *" docker.io "*)
  units='docker.service docker.socket'
  command -v containerd > /dev/null || units="$units containerd.service"
esac
case " $* " in *" podman "*)
  units="$units podman.service podman.socket podman-restart.service podman-auto-update.service podman-auto-update.timer"
esac
case " $* " in *" pgbouncer "*)
  units="$units pgbouncer.service"
esac
if [ -n "$units" ] && [ ! -e $policy ]; then
  printf '%s\\n' '#!/bin/sh' '# turnhold' 'case "$*" in *docker*|*containerd*|*podman*|*pgbouncer*) exit 101; esac' > $policy
  chmod +x $policy
fi
export DEBIAN_FRONTEND=noninteractive
get() { apt-get -q -o DPkg::Lock::Timeout=300 install -y --no-install-recommends --no-remove "$@"; }
# The lists are updated only if they lack a package, or name a version that the mirror has dropped.
if ! { get --simulate "$@" > /dev/null 2>&1 && get "$@"; }; then
  apt-get -q update
  get "$@" || exit
fi
if [ -n "$units" ] && command -v systemctl > /dev/null; then systemctl disable $units; fi
exit 0
`;
