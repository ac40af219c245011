import { useQuery } from "@tanstack/react-query";
import { ArrowLeft } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link } from "wouter";
import { refresh, useIsChanging } from "../api/cache";
import { artifactsQuery, turnsQuery } from "../api/queries";
import type { Session } from "../api/schema";
import { useCan } from "../app/identity";
import { Changes } from "../changes/Changes";
import { SessionFiles } from "../files/SessionFiles";
import { TerminalTab } from "../terminal/TerminalTab";
import { Traces } from "../trace/Traces";
import { Loaded } from "../ui/states";
import { Conversation } from "./conversation/Conversation";
import { Origin } from "./conversation/Origin";
import { ranHere, sessionQuery } from "./queries";
import { SessionActions } from "./SessionActions";

export function SessionView({ id, tab }: { id: string; tab?: string }) {
  // Polling pauses during a change, which may be the session’s deletion.
  const query = useQuery({ ...sessionQuery(id), ...(useIsChanging() && { refetchInterval: false }) });
  return <Loaded query={query}>{(session) => <Open session={session} tab={tab} />}</Loaded>;
}

function Open({ session, tab = "" }: { session: Session; tab?: string }) {
  const [canRun, canManage] = [useCan("run"), useCan("manage")];
  const turns = useQuery(turnsQuery(session.id));
  const fileCount = useQuery(artifactsQuery(session.id)).data?.length;
  const title = session.title || "Untitled";

  // A task may have been started or ended from elsewhere.
  const version = `${session.updated_at} ${session.status}`;
  const shownVersion = useRef(version);
  useEffect(() => {
    if (shownVersion.current !== version) refresh("turns", "artifacts", "diff");
    shownVersion.current = version;
  }, [version]);

  const tabLink = (name: string) => ({
    href: `/tasks/${session.id}${name && `/${name}`}`,
    "aria-current": name === tab ? ("page" as const) : undefined,
  });

  return (
    <>
      <title>{`${title} · Terret`}</title>
      <div className="session-head">
        <div className="row tight">
          <Link href="/tasks" className="button quiet icon-only phone-only" aria-label="All sessions">
            <ArrowLeft />
          </Link>
          <h1 className="truncate grow">{title}</h1>
          {canRun && <SessionActions session={session} />}
        </div>
        <Origin session={session} />
        <nav className="tabs" aria-label="Session">
          <Link {...tabLink("")}>Conversation</Link>
          <Link {...tabLink("files")}>
            Files {fileCount ? <span className="tally">{fileCount}</span> : null}
          </Link>
          <Link {...tabLink("changes")}>Changes</Link>
          <Link {...tabLink("trace")}>Trace</Link>
          {canManage && <Link {...tabLink("terminal")}>Terminal</Link>}
        </nav>
      </div>
      {tab === "files" ? (
        <SessionFiles sessionId={session.id} />
      ) : tab === "terminal" ? (
        <TerminalTab session={session} />
      ) : (
        <Loaded query={turns}>
          {(turns) => {
            if (tab === "trace") return <Traces turns={turns.filter(ranHere)} />;
            if (tab === "changes") return <Changes session={session} turns={turns} />;
            return <Conversation session={session} turns={turns} />;
          }}
        </Loaded>
      )}
    </>
  );
}
