import { useQuery } from "@tanstack/react-query";
import { LockKeyhole, SquareTerminal } from "lucide-react";
import { lazy, Suspense, useState } from "react";
import type { Session } from "../api/schema";
import { useCan } from "../app/identity";
import { Button } from "../ui/Button";
import { Empty, Loaded, Loading } from "../ui/states";
import { terminalQuery } from "./queries";

const TerminalView = lazy(() => import("./TerminalView"));

/** It connects only when asked, since that stops the agent’s processes or displaces another client. */
export function TerminalTab({ session }: { session: Session }) {
  const canManage = useCan("manage");
  const query = useQuery({ ...terminalQuery(session.id), enabled: canManage });
  const [attempt, setAttempt] = useState(0);
  const connect = () => setAttempt(attempt + 1);

  if (!canManage) {
    return (
      <Empty icon={LockKeyhole} title="You do not have access">
        A terminal needs the <code>manage</code> scope.
      </Empty>
    );
  }
  if (attempt) {
    return (
      <Suspense fallback={<Loading />}>
        <TerminalView key={attempt} sessionId={session.id} onReopen={connect} />
      </Suspense>
    );
  }
  if (session.status === "in_progress") {
    return (
      <Empty icon={SquareTerminal} title="A task is running">
        A terminal can be opened when it has ended.
      </Empty>
    );
  }
  return (
    <Loaded query={query}>
      {({ open }) => (
        <Empty
          icon={SquareTerminal}
          title={open ? "A terminal is open" : "A shell in this workspace"}
          action={
            <Button tone="primary" onClick={connect}>
              {open ? "Connect" : "Open terminal"}
            </Button>
          }
        >
          {open
            ? "Connecting takes it over from any other window."
            : "Opening it stops whatever the agent left running, and no task can start until you close it. The files that you change are kept."}
        </Empty>
      )}
    </Loaded>
  );
}
