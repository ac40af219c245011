import { X } from "lucide-react";
import type { ReactNode } from "react";

type Props = { icon: ReactNode; name: string; detail?: string; onRemove: () => void };

/** Something that goes with a task, and can be taken off it. */
export function Chip({ icon, name, detail, onRemove }: Props) {
  return (
    <span className="chip">
      <span>
        {icon}
        <span className="truncate">
          {name} {detail && <span className="muted">{detail}</span>}
        </span>
      </span>
      <button type="button" aria-label={`Remove ${name}`} onClick={onRemove}>
        <X />
      </button>
    </span>
  );
}
