/** A token alone is a password for the user that GitHub and most others accept; `user:token` names another. */
function basicOf(token: string): string {
  return Buffer.from(token.includes(":") ? token : `x-access-token:${token}`).toString("base64");
}

/** The `Authorization` header for what `workspaces.gitToken` gave. */
export const gitAuthorization = (token: string): string => `Basic ${basicOf(token)}`;

/** Without the user of `user:token`. Some hosts take the token as the user, with an empty or a fixed password. */
export function secretOfGitToken(token: string): string {
  const [, user = "", password = token] = /^([^:]*):(.*)$/s.exec(token) ?? [];
  return password === "" || password === "x-oauth-basic" ? user : password;
}

/** A git or LFS server's words, fit to be stored and shown: one bounded line, with no echo of the token. */
export function gitServerText(text: string, token: string | undefined, maxLength = 300): string {
  const secret = token ? secretOfGitToken(token) : "";
  const forms = token && secret ? [basicOf(token).replace(/=+$/, ""), secret, encodeURIComponent(secret)] : [];
  return forms
    .reduce((rest, form) => rest.replaceAll(form, "[token]"), text)
    .replace(/[\p{Cc}\p{Cf}\s]+/gu, " ")
    .trim()
    .slice(0, maxLength);
}
