import { forgetTab, keep, recall, Store } from "../ui/store.js";

/** When any tab last signed out, as this page found it on loading. What was stored under an earlier value is void. */
export const lastSignOut = recall("localStorage", "signed-out");

// A tab that was closed, discarded or on another site at the time comes back with its own copy of the token.
if (recall("sessionStorage", "signed-out") !== lastSignOut) forgetTab();
keep("sessionStorage", "signed-out", lastSignOut);

export const token = new Store(recall("sessionStorage", "token") || recall("localStorage", "token"));

/** Whether any tab has signed out since this page loaded. */
export const hasSignedOut = (): boolean => recall("localStorage", "signed-out") !== lastSignOut;

export function saveToken(value: string, remember: boolean): void {
  keep("sessionStorage", "token", value);
  keep("localStorage", "token", remember ? value : "");
}

/** Voids the token of every tab. */
export function dropTokens(): void {
  saveToken("", false);
  keep("localStorage", "signed-out", String(Date.now()));
}
