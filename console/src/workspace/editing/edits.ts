import { getKept, setKept, useKept } from "../../api/kept.js";
import { toField } from "./file-text.js";

/** A file as the session has it. */
export interface Original {
  /** With its byte order mark and its own line endings. */
  raw: string;
  /** "absent" for a file that has been deleted. */
  version: string;
}

/** A save that is in the session's queue. */
export interface Saving {
  runId: string;
  raw: string;
  /** Save was pressed again meanwhile. */
  isRepeated?: boolean;
}

/** A file that is open for editing. It outlasts the page, and the user's tabs share it. */
export interface Edit {
  original: Original;
  text: string;
  saving?: Saving | undefined;
  /** Why the last save failed. */
  problem?: string | undefined;
}

export interface FileKey {
  sessionId: string;
  path: string;
}

const editName = ({ sessionId, path }: FileKey): string => JSON.stringify([sessionId, "edit", path]);
const listName = (sessionId: string): string => `${sessionId}/unsaved`;
const NONE: string[] = [];

export const isChanged = ({ text, original }: Edit): boolean => text !== toField(original.raw);
export const isUnsaved = (edit: Edit): boolean => isChanged(edit) || edit.saving !== undefined;

export const readEdit = (file: FileKey): Edit | undefined => getKept(editName(file));
export const useEdit = (file: FileKey): Edit | undefined => useKept(editName(file));
export const useUnsavedPaths = (sessionId: string): string[] => useKept<string[]>(listName(sessionId)) ?? NONE;

/** Those that the browser refused to store, which a reload would lose. */
const unstored = new Set<string>();
addEventListener("beforeunload", (event) => unstored.size > 0 && event.preventDefault());

export function setEdit(file: FileKey, edit: Edit | undefined): void {
  const [name, isListed] = [editName(file), edit !== undefined && isUnsaved(edit)];
  void setKept(name, edit).then((isStored) => (isStored || !isListed ? unstored.delete(name) : unstored.add(name)));
  const paths = getKept<string[]>(listName(file.sessionId)) ?? NONE;
  if (!isListed && !paths.includes(file.path)) return;
  // Written each time, so that the list does not expire before the edit.
  const others = paths.filter((path) => path !== file.path);
  const all = isListed ? [...others, file.path].sort() : others;
  void setKept(listName(file.sessionId), all.length > 0 ? all : undefined);
}

/** Does nothing to an edit that has been discarded. */
export function changeEdit(file: FileKey, change: Partial<Edit>): void {
  const edit = readEdit(file);
  if (edit) setEdit(file, { ...edit, ...change });
}

export const beginEdit = (file: FileKey, original: Original): void =>
  setEdit(file, { original, text: toField(original.raw) });
