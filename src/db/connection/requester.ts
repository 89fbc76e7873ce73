import { AsyncLocalStorage } from "node:async_hooks";

const requester = new AsyncLocalStorage<string>();

/** The user whose request is being answered, if there is one. */
export const currentRequester = (): string | undefined => requester.getStore();

/** Has the statements of `work`, and of all that it starts, count against this user's share of any pool. */
export function onBehalfOf<Result>(user: string | undefined, work: () => Result): Result {
  return user === undefined ? work() : requester.run(user, work);
}
