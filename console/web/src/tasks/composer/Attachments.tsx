import { CircleAlert, FileText, LoaderCircle } from "lucide-react";
import { Chip } from "../../ui/Chip";
import { Notice } from "../../ui/states";
import type { useAttachments } from "./useAttachments";

export function Attachments({ of: { list, remove } }: { of: ReturnType<typeof useAttachments> }) {
  if (!list.length) return null;
  const failed = list.find(({ problem }) => problem);
  return (
    <>
      {failed && (
        <Notice tone="bad">
          {failed.file.name}: {failed.problem}
        </Notice>
      )}
      <div className="row wrap">
        {list.map((attachment) => (
          <Chip
            key={attachment.key}
            icon={
              attachment.id ? (
                <FileText />
              ) : attachment.problem ? (
                <CircleAlert />
              ) : (
                <LoaderCircle className="spin" />
              )
            }
            name={attachment.file.name}
            onRemove={() => remove(attachment)}
          />
        ))}
      </div>
    </>
  );
}
