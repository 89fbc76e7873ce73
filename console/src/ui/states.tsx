import { CircleAlert, LoaderCircle, Lock, type LucideIcon } from "lucide-react";
import { Component, type ReactNode } from "react";
import { TurnholdError } from "../../../src/client/index.js";
import { Button } from "./buttons.js";
import { explain } from "./errors.js";

interface EmptyProps {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
  action?: ReactNode;
  role?: "alert";
}

export function Empty({ icon: Icon, title, children, action, role }: EmptyProps): ReactNode {
  return (
    <div className="empty" role={role}>
      <Icon aria-hidden />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {action}
    </div>
  );
}

export const Spinner = (): ReactNode => <LoaderCircle className="spinner" aria-hidden />;

export function Loading(): ReactNode {
  return (
    <div className="empty loading" role="status" aria-label="Loading">
      <Spinner />
    </div>
  );
}

/** What stands in for a query that has no data. */
export function Unready({ query }: { query: { error: Error | null; refetch(): unknown } }): ReactNode {
  const { error } = query;
  if (!error) return <Loading />;
  const isRefused = error instanceof TurnholdError && error.status === 403;
  return (
    <Empty
      role="alert"
      icon={isRefused ? Lock : CircleAlert}
      title={isRefused ? "You have no access to this" : "This could not be loaded"}
      action={!isRefused && <Button onClick={() => query.refetch()}>Try again</Button>}
    >
      {explain(error)}
    </Empty>
  );
}

interface BoundaryProps {
  children: ReactNode;
  fallback?: ReactNode;
}

/** Keeps what cannot be drawn from taking the rest of the page with it. */
export class Boundary extends Component<BoundaryProps, { failure?: string }> {
  override state: { failure?: string } = {};

  static getDerivedStateFromError(error: unknown): { failure: string } {
    return { failure: explain(error) };
  }

  override render(): ReactNode {
    if (this.state.failure === undefined) return this.props.children;
    const reload = <Button onClick={() => location.reload()}>Reload</Button>;
    return (
      this.props.fallback ?? (
        <Empty role="alert" icon={CircleAlert} title="This could not be shown" action={reload}>
          {this.state.failure}
        </Empty>
      )
    );
  }
}
