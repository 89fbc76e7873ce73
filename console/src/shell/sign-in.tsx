import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { type ServerInfo, TurnholdClient, TurnholdError } from "../../../src/client/index.js";
import { SERVER, signIn, token } from "../api/client.js";
import icon from "../icon.svg";
import { Button } from "../ui/buttons.js";
import { useTitle } from "../ui/hooks.js";

async function check(form: FormData): Promise<void> {
  const value = String(form.get("token"))
    .trim()
    .replace(/^Bearer\s+/i, "");
  try {
    await new TurnholdClient({ url: SERVER, token: value, retrySeconds: 3 }).sessions.list({ limit: 1 });
  } catch (error) {
    // A token that lacks this one scope is still a token.
    if (!(error instanceof TurnholdError) || error.status !== 403) throw error;
  }
  signIn(value, form.has("remember"));
}

const HINTS = {
  security_key: ["Security key", "This server needs its security key, the value of OS_SECURITY_KEY."],
  jwt: ["Token", "This server needs a token (a JWT) from its issuer."],
  custom: [
    "Token",
    "Sign in to the application that this server belongs to and reload, or give a token that it takes.",
  ],
} as const;

export function SignIn({ info }: { info: ServerInfo }): ReactNode {
  const [label, hint] = HINTS[info.auth_mode === "none" ? "custom" : info.auth_mode];
  const attempt = useMutation({ mutationFn: check, onError() {} });
  const lapsed = token.get() && `The ${label.toLowerCase()} that you gave is no longer accepted.`;
  const problem = attempt.error?.message ?? lapsed;
  useTitle("Sign in");
  return (
    <main className="sign-in">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate(new FormData(event.currentTarget));
        }}
      >
        <img src={icon} alt="" width={36} height={36} />
        <h1>Sign in to {info.name ?? "turnhold"}</h1>
        <p>{hint}</p>
        <label className="field">
          {label}
          {/* biome-ignore lint/a11y/noAutofocus: the page has nothing else */}
          <input name="token" type="password" autoComplete="current-password" required autoFocus />
        </label>
        <label className="tick">
          <input name="remember" type="checkbox" /> Remember on this device
        </label>
        {problem && (
          <p className="problem" role="alert">
            {problem}
          </p>
        )}
        <Button type="submit" kind="primary" disabled={attempt.isPending}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
