/** What each user holds now. One who holds nothing takes no memory. */
export class Tally<User = string> {
  readonly #amounts = new Map<User, number>();

  of(user: User): number {
    return this.#amounts.get(user) ?? 0;
  }

  add(user: User, change: number): void {
    const amount = this.of(user) + change;
    if (amount > 0) this.#amounts.set(user, amount);
    else this.#amounts.delete(user);
  }
}
