import { useInfiniteQuery } from "@tanstack/react-query";
import { Unlink } from "lucide-react";
import { Link, useRoute } from "wouter";
import { api, data, isGone } from "../api/client";
import { PublicHeader } from "../app/Brand";
import { FileBrowser } from "../files/FileBrowser";
import { TurnRecord } from "../tasks/conversation/TurnRecord";
import { Scroller } from "../ui/Scroller";
import { Empty, Loaded, More } from "../ui/states";

export function SharePage({ id }: { id: string }) {
  const [showsFiles] = useRoute("/share/:id/files");
  const query = useInfiniteQuery({
    queryKey: ["shared", id],
    queryFn: ({ pageParam: cursor }) =>
      data(
        api.GET("/v1/shares/{share_id}", {
          params: { path: { share_id: id }, query: { cursor, limit: 50 } },
        }),
      ),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    select: ({ pages }) => pages[0] && { ...pages[0], turns: pages.flatMap((page) => page.turns) },
    refetchInterval: ({ state }) => !state.error && state.data?.pages[0]?.status === "in_progress" && 3_000,
  });

  return (
    <div className="public">
      <PublicHeader>Shared session</PublicHeader>
      <main className="session">
        {isGone(query.error) ? (
          <Empty icon={Unlink} title="This link does not work">
            <title>Shared session · Terret</title>
            It was revoked, or its session was deleted.
          </Empty>
        ) : (
          <Loaded query={query}>
            {({ title, turns, files }) => (
              <>
                <title>{`${title || "Shared session"} · Terret`}</title>
                <div className="session-head">
                  <h1 className="truncate">{title || "Untitled"}</h1>
                  <nav className="tabs" aria-label="Session">
                    <Link href={`/share/${id}`} aria-current={showsFiles ? undefined : "page"}>
                      Conversation
                    </Link>
                    <Link href={`/share/${id}/files`} aria-current={showsFiles ? "page" : undefined}>
                      Files {files.length > 0 && <span className="tally">{files.length}</span>}
                    </Link>
                  </nav>
                </div>
                {showsFiles ? (
                  <FileBrowser
                    files={files}
                    sourcesOf={(file) => ({ content: `/v1/shares/${id}/files/${file.id}/content` })}
                  />
                ) : (
                  <Scroller label="Conversation" className="conversation">
                    <div className="thread">
                      {turns.map((turn) => (
                        <TurnRecord key={turn.id} turn={turn} />
                      ))}
                      <More of={query} />
                    </div>
                  </Scroller>
                )}
              </>
            )}
          </Loaded>
        )}
      </main>
    </div>
  );
}
