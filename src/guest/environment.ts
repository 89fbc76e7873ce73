/** The variables of `under` and `over`. The second's values win, but Java gets the options of both. */
export function mergeEnvironments(under: NodeJS.ProcessEnv = {}, over: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  const both = under.JAVA_TOOL_OPTIONS && over.JAVA_TOOL_OPTIONS;
  return { ...under, ...over, ...(both && { JAVA_TOOL_OPTIONS: `${under.JAVA_TOOL_OPTIONS} ${both}` }) };
}
