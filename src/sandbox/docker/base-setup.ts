import { GUEST_UID, HOME_DIR } from "../../protocol/layout.js";
import { GUEST_ACCOUNT, GUEST_USER } from "../accounts.js";

const accounts = Object.entries(GUEST_ACCOUNT).map(
  ([file, line]) => `touch /etc/${file}
sed -i -e '/^${GUEST_USER}:/d' -e '/^[^:]*:[^:]*:${GUEST_UID}:/d' /etc/${file}
echo '${line}' >> /etc/${file}`,
);

/** A shell script, run as root in a build, that makes any base fit to be a computer. It is safe to run twice. */
export const BASE_SETUP = `set -e
umask 022
${accounts.join("\n")}
mkdir -p ${HOME_DIR}
`;
