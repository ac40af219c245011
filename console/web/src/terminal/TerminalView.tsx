import { X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { refresh } from "../api/cache";
import { Badge } from "../ui/Badge";
import { Button } from "../ui/Button";
import { Notice } from "../ui/states";
import { Connection, type State } from "./connection";
import { Screen } from "./screen";

const PHASES = {
  opening: "Opening…",
  connected: "Connected",
  reconnecting: "Reconnecting…",
  closing: "Closing and saving…",
};

export default function TerminalView({ sessionId, onReopen }: { sessionId: string; onReopen: () => void }) {
  const box = useRef<HTMLDivElement>(null);
  const connection = useRef<Connection>(null);
  const [state, setState] = useState<State>({ phase: "opening" });

  useEffect(() => {
    const leaving = new AbortController();
    const element = box.current as HTMLElement;
    function show(state: State) {
      setState(state);
      if (state.phase === "connected") refresh("terminal");
      if (state.phase === "over") refresh("terminal", "session", "artifacts", "diff");
    }
    Screen.loadFont(element).then(() => {
      if (leaving.signal.aborted) return;
      connection.current = new Connection(
        sessionId,
        new Screen(element, leaving.signal),
        leaving.signal,
        show,
      );
    });
    return () => leaving.abort();
  }, [sessionId]);

  return (
    <div className="terminal-tab">
      {state.phase === "over" ? (
        <Notice tone={state.tone} action={<Button onClick={onReopen}>Connect again</Button>}>
          {state.message}
        </Notice>
      ) : (
        <div className="row">
          <span role="status">
            <Badge tone={state.phase === "connected" ? "good" : "active"}>{PHASES[state.phase]}</Badge>
          </span>
          <span className="muted small grow">Shift+Tab moves out.</span>
          <Button icon={X} disabled={state.phase !== "connected"} onClick={() => connection.current?.close()}>
            Close terminal
          </Button>
        </div>
      )}
      <div className="terminal-frame">
        <div ref={box} />
      </div>
    </div>
  );
}
