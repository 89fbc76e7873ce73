// zsh expands a word that starts with "=".
const PLAIN_WORD = /^(?!=)[\w@%+=:,./-]+$/;

/** The words as a person would type them in a POSIX shell. */
export function shellLine(words: readonly string[]): string {
  return words.map((word) => (PLAIN_WORD.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
