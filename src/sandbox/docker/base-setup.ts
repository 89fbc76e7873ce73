import { GUEST_UID, HOME_DIR } from "../../core/layout.js";
import { GUEST_ACCOUNT, GUEST_USER } from "../accounts.js";
import { COREPACK, COREPACK_WRAPPER, INTERPRETER, PACKAGES_DIR, PACKAGES_LINK, WRAPPERS_DIR } from "../programs.js";

const accounts = Object.entries(GUEST_ACCOUNT).map(
  ([file, line]) => `touch /etc/${file}
sed -i -e '/^${GUEST_USER}:/d' -e '/^[^:]*:[^:]*:${GUEST_UID}:/d' /etc/${file}
echo '${line}' >> /etc/${file}`,
);

// The harnesses run commands in login shells, and Debian's /etc/profile replaces PATH. The first of the scripts in
// profile.d puts it back, so that the others can still add to it.
const KEEP_PATH = `if [ -f /etc/profile ] && ! grep -q inherited_path /etc/profile; then
  sed -i '1i inherited_path=$PATH' /etc/profile
  mkdir -p /etc/profile.d
  echo 'PATH=\${inherited_path:-$PATH}; unset inherited_path' > /etc/profile.d/00-inherited-path.sh
fi`;

/** A shell script, run as root in a build, that makes a base fit to be a computer. The base may be a sandbox image. */
export const BASE_SETUP = `set -e
umask 022
${accounts.join("\n")}
${KEEP_PATH}
rm -rf ${PACKAGES_DIR} ${PACKAGES_LINK}
mkdir -p ${HOME_DIR} ${PACKAGES_DIR} ${WRAPPERS_DIR}
ln -s ${PACKAGES_DIR} ${PACKAGES_LINK}
ln -sf "$(node --print process.execPath)" ${INTERPRETER}
if corepack=$(command -v corepack); then
  ln -sf "$corepack" ${COREPACK}
  cat > ${WRAPPERS_DIR}/corepack <<'END'
${COREPACK_WRAPPER}END
  chmod 755 ${WRAPPERS_DIR}/corepack
fi
`;
