/** How the instructions of a turn that plans begin. The scripted model knows such a turn by it. */
export const PLANNING = "For now, you only make a plan.";
