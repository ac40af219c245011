import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import type { RequestListener } from "node:http";
import { buffer } from "node:stream/consumers";

const HISTORY = String.raw`
  git init -q -b main work && cd work
  seq 1 40 > numbers.txt && seq 100 140 > old.txt && printf 'a\0b' > logo.bin && echo gone > gone.txt
  git add . && git commit -qm first && git checkout -qb topic && echo topic > topic.txt
  git add . && git commit -qm second && git checkout -q main && git clone -q --bare . ../app.git && git checkout -q topic
`;

/** A repository `app.git` in `root` that demands `token`, with a checkout of its branch `topic` in `work`. */
export function repository(root: string, token: string) {
  const who = { GIT_AUTHOR_NAME: "Test", GIT_COMMITTER_NAME: "Test", EMAIL: "test@example.com" };
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", ...who };
  const sh = (script: string, input = "") =>
    execFileSync("sh", ["-ec", script], { cwd: root, env, input }).toString();
  mkdirSync(root, { recursive: true });
  sh(HISTORY);

  const listener: RequestListener = async (request, response) => {
    const { method, headers, url = "" } = request;
    if (headers.authorization !== `Basic ${btoa(`x-access-token:${token}`)}`)
      return void response.writeHead(401).end();
    const [path, query] = url.split("?");
    const output = execFileSync("git", ["http-backend"], {
      input: await buffer(request),
      env: {
        ...env,
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: "1",
        REMOTE_USER: "test",
        REQUEST_METHOD: method,
        PATH_INFO: path,
        QUERY_STRING: query,
        CONTENT_TYPE: headers["content-type"],
        HTTP_CONTENT_ENCODING: headers["content-encoding"],
        HTTP_GIT_PROTOCOL: headers["git-protocol"]?.toString(),
      },
    });
    const end = output.indexOf("\r\n\r\n");
    const head = output.subarray(0, end).toString().split("\r\n");
    response
      .writeHead(
        200,
        head.flatMap((line) => line.split(": ")),
      )
      .end(output.subarray(end + 4));
  };
  return { sh, listener };
}
