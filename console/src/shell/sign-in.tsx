import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useLayoutEffect } from "react";
import { type ServerInfo, TurnholdError } from "../../../src/client/index.js";
import { caller } from "../api/caller.js";
import { queries } from "../api/client.js";
import { token } from "../api/credential.js";
import icon from "../icon.svg";
import { Button } from "../ui/buttons.js";
import { explain } from "../ui/errors.js";
import { useTitle } from "../ui/hooks.js";
import { signIn, signOut } from "./identity.js";
import { pauseVisit } from "./visit.js";

function submit(form: FormData): Promise<void> {
  const value = String(form.get("token"))
    .trim()
    .replace(/^Bearer\s+/i, "");
  return signIn(value, form.has("remember"));
}

function whyRefused(error: Error, noun: string): string {
  if (!(error instanceof TurnholdError)) return explain(error);
  if (error.status === 403) return `This ${noun} does not say who you are. Ask for one that names a user.`;
  if (error.status !== 401 && error.code !== "invalid_request") return explain(error);
  if (error.reason === "token_expired") return `This ${noun} has expired. Get a new one.`;
  return `This server does not accept that ${noun}. Check that you copied all of it, and that it is for this server.`;
}

const HINTS = {
  security_key: ["Security key", "This server needs its security key. Whoever runs it has that, as OS_SECURITY_KEY."],
  jwt: ["Token", "This server needs a token (a JWT) from its issuer."],
  custom: ["Token", "Sign in to the application that this server belongs to, or give a token that it takes."],
} as const;

export function SignIn({ info }: { info: ServerInfo }): ReactNode {
  const [label, hint] = HINTS[info.auth_mode === "none" ? "custom" : info.auth_mode];
  const attempt = useMutation({ mutationFn: submit, onError() {} });
  const lapsed = (token.get() || caller.get()) && "Your sign-in has ended. Sign in again to go on where you were.";
  const problem = attempt.error ? whyRefused(attempt.error, label.toLowerCase()) : lapsed;
  useLayoutEffect(() => {
    pauseVisit();
    queries.removeQueries({ predicate: ({ queryKey: [kind] }) => kind !== "info" && kind !== "me" });
  }, []);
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
        <Button type="submit" kind="primary" busy={attempt.isPending}>
          Sign in
        </Button>
        {lapsed && (
          <Button kind="quiet" target="drafts" onClick={signOut}>
            Sign out and erase my drafts
          </Button>
        )}
      </form>
    </main>
  );
}
