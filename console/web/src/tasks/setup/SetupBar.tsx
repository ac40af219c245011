import { Braces, FolderGit2, History, ListChecks } from "lucide-react";
import { useAction } from "../../api/cache";
import { api, data } from "../../api/client";
import type { CreateResponse } from "../../api/schema";
import { Button } from "../../ui/Button";
import { DialogButton } from "../../ui/Dialog";
import { Problem } from "../../ui/states";
import { HistoryForm, RepositoryForm, SchemaForm } from "./forms";
import { PreflightReport } from "./PreflightReport";
import type { Setup } from "./useSetup";

/** `task` is absent until there is one that could be sent. */
export function SetupBar({ setup, task }: { setup: Setup; task?: CreateResponse }) {
  const check = useAction((body: CreateResponse) => data(api.POST("/v1/preflight", { body })));
  // A verdict on an earlier version of the task would mislead.
  const isCurrent = !check.isIdle && JSON.stringify(check.variables) === JSON.stringify(task);
  return (
    <>
      <div className="row tight wrap setup-bar">
        <DialogButton title="Start from a repository" label="Repository" icon={FolderGit2} tone="quiet">
          <RepositoryForm setup={setup} />
        </DialogButton>
        <DialogButton title="Ask for a typed result" label="Schema" icon={Braces} tone="quiet">
          <SchemaForm setup={setup} />
        </DialogButton>
        <DialogButton title="Import a conversation" label="History" icon={History} tone="quiet">
          <HistoryForm setup={setup} />
        </DialogButton>
        <span className="grow" />
        <Button
          tone="quiet"
          icon={ListChecks}
          title="Says what would block the task, without running it"
          busy={check.isPending}
          disabled={!task}
          onClick={() => task && check.mutate(task)}
        >
          Check
        </Button>
      </div>
      {isCurrent && <Problem error={check.error} />}
      {isCurrent && check.data && <PreflightReport of={check.data} />}
    </>
  );
}
