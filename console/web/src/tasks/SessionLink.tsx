import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { isGone } from "../api/client";
import { sessionQuery } from "./queries";

export function SessionLink({ id }: { id: string }) {
  const { data, error } = useQuery({ ...sessionQuery(id), refetchInterval: false });
  if (isGone(error)) return <span>a deleted session</span>;
  return (
    <Link href={`/tasks/${id}`} className="truncate">
      {data ? data.title || "Untitled" : "a session"}
    </Link>
  );
}
