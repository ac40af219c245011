import { useQuery } from "@tanstack/react-query";
import { ArrowDown } from "lucide-react";
import { useCallback, useEffect, useState } from "react";
import { refresh } from "../../api/cache";
import { artifactsQuery } from "../../api/queries";
import type { Session, Turn } from "../../api/schema";
import { useCan } from "../../app/identity";
import { OpenTerminalNotice } from "../../terminal/OpenTerminalNotice";
import { FileLinks } from "../../text/Markdown";
import { Button } from "../../ui/Button";
import { Scroller } from "../../ui/Scroller";
import { Notice } from "../../ui/states";
import { Composer } from "../composer/Composer";
import { ranHere } from "../queries";
import { filePage } from "./FileChips";
import { TurnRecord } from "./TurnRecord";
import { TurnView } from "./TurnView";
import { useStickToEnd } from "./useStickToEnd";

const TURNS_AT_ONCE = 10;

export function Conversation({ session, turns }: { session: Session; turns: Turn[] }) {
  const canRun = useCan("run");
  const { box, isAway, toEnd } = useStickToEnd();
  const [hidden, setHidden] = useState(Math.max(turns.length - TURNS_AT_ONCE, 0));
  const files = useQuery(artifactsQuery(session.id)).data;
  const fileLink = useCallback(
    (path: string) => {
      const isNamed = (name: string) => [name, encodeURI(name)].some((end) => `/${path}`.endsWith(`/${end}`));
      const named = files?.filter(({ filename }) => isNamed(filename));
      const file = named?.sort((a, b) => b.filename.length - a.filename.length)[0];
      return file && filePage(session.id, file.id);
    },
    [files, session.id],
  );

  // A quick task can end between the reading of the session and that of its turns.
  const disagree = (session.status === "in_progress") !== (turns.at(-1)?.status === "in_progress");
  useEffect(() => {
    if (disagree) refresh("sessions", "session", "turns");
  }, [disagree]);

  return (
    <>
      <Scroller label="Conversation" className="conversation" ref={box}>
        <div className="thread">
          {hidden > 0 && (
            <Button className="more" onClick={() => setHidden(Math.max(hidden - TURNS_AT_ONCE, 0))}>
              Show earlier tasks
            </Button>
          )}
          {!turns.length && <Notice>This session’s tasks were not stored, or have been deleted.</Notice>}
          <FileLinks value={fileLink}>
            {turns
              .slice(hidden)
              .map((turn) =>
                ranHere(turn) ? (
                  <TurnView key={turn.id} turn={turn} sessionId={session.id} isLast={turn === turns.at(-1)} />
                ) : (
                  <TurnRecord key={turn.id} turn={turn} />
                ),
              )}
          </FileLinks>
        </div>
      </Scroller>
      <div className="dock">
        {isAway && (
          <Button icon={ArrowDown} className="to-end" onClick={toEnd}>
            Latest
          </Button>
        )}
        <OpenTerminalNotice sessionId={session.id} />
        {canRun && <Composer session={session} lastTurn={turns.findLast(ranHere)} onSent={toEnd} />}
      </div>
    </>
  );
}
