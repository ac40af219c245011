import { useSyncExternalStore } from "react";

const unstorable = new Map<string, string>();
const listeners = new Set<() => void>();

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Text that outlives a reload of this tab. A component that has gone can still set it for its successor. */
export function useStored(key: string) {
  const text = useSyncExternalStore(
    subscribe,
    () => unstorable.get(key) ?? sessionStorage.getItem(key) ?? "",
  );
  function store(text: string) {
    try {
      sessionStorage.setItem(key, text);
      unstorable.delete(key);
    } catch {
      // Too long to keep, and an older version would mislead.
      sessionStorage.removeItem(key);
      unstorable.set(key, text);
    }
    for (const listener of listeners) listener();
  }
  return [text, store] as const;
}
