import { useEffect, useState } from "react";

/** The seconds left until a time, by this browser’s clock. So it informs, and the server decides. */
function useSecondsUntil(time: number): number {
  const [now, setNow] = useState(Date.now);
  const left = Math.ceil(time - now / 1000);
  const isCounting = left > 0;
  useEffect(() => {
    if (!isCounting) return;
    const ticks = setInterval(() => setNow(Date.now()), 1_000);
    return () => clearInterval(ticks);
  }, [isCounting]);
  return left;
}

function describe(seconds: number): string {
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes} min` : `${Math.round(minutes / 60)} h`;
}

export function Expiry({ at }: { at: number }) {
  const left = useSecondsUntil(at);
  const date = new Date(at * 1000);
  return (
    <time className="muted small nowrap" dateTime={date.toISOString()} title={date.toLocaleString()}>
      {left > 0 ? `Expires in ${describe(left)}` : "Past its expiry"}
    </time>
  );
}
