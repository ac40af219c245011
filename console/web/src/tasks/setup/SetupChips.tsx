import { Braces, FolderGit2, History } from "lucide-react";
import { Chip } from "../../ui/Chip";
import { plural } from "../../ui/format";
import type { Setup } from "./useSetup";

export function SetupChips({ of: setup }: { of: Setup }) {
  const { repository, schema, history } = setup;
  if (!repository && !schema && !history) return null;
  return (
    <div className="row wrap">
      {repository && (
        <Chip
          icon={<FolderGit2 />}
          name={repository.url}
          detail={repository.ref ?? undefined}
          onRemove={() => setup.setRepository()}
        />
      )}
      {schema && <Chip icon={<Braces />} name="Result schema" onRemove={() => setup.setSchema("")} />}
      {history && (
        <Chip
          icon={<History />}
          name={history.name}
          detail={
            plural(history.messages.length, "message") +
            (history.leftOut ? `, ${plural(history.leftOut, "other part")} left out` : "")
          }
          onRemove={() => setup.setHistory(undefined)}
        />
      )}
    </div>
  );
}
