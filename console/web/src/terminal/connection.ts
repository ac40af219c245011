import { cache } from "../api/cache";
import { ApiError } from "../api/client";
import { type Control, type Ending, endingOf } from "./frames";
import { terminalQuery } from "./queries";
import type { Screen } from "./screen";

const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 10_000;
/** A paste may be larger than a message can be. */
const CHUNK_BYTES = 64 << 10;
/** The close code for a bad frame or a key that no longer holds. */
const REFUSED = 1008;
const NOT_OPENED =
  "The terminal could not be opened. A task may be running, no runner may be able to take it, or a proxy may not pass WebSockets.";

export type State =
  { phase: "opening" | "connected" | "reconnecting" | "closing" } | ({ phase: "over" } & Ending);

/** Joins a screen to a session’s terminal. Leaving only hangs up, so the shell is there to come back to. */
export class Connection {
  private socket?: WebSocket;
  private hasOpened = false;
  private isOver = false;
  /** Until the replay has been read, the emulator’s answers to old queries would reach the shell as typing. */
  private isLive = false;
  private replayLeft = 0;
  private problem?: string;
  private wait = FIRST_RETRY_MS;

  constructor(
    private readonly sessionId: string,
    private readonly screen: Screen,
    private readonly leaving: AbortSignal,
    private readonly show: (state: State) => void,
  ) {
    screen.terminal.onData((text) => this.type(new TextEncoder().encode(text)));
    screen.terminal.onBinary((text) => this.type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    screen.terminal.onResize(() => this.resize());
    leaving.addEventListener("abort", () => this.socket?.close());
    this.dial();
  }

  close() {
    this.send(JSON.stringify({ type: "close" }));
    this.show({ phase: "closing" });
  }

  private send(message: string | Uint8Array<ArrayBuffer>) {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(message);
  }

  private type(bytes: Uint8Array<ArrayBuffer>) {
    if (!this.isLive) return;
    for (let at = 0; at < bytes.length; at += CHUNK_BYTES) this.send(bytes.subarray(at, at + CHUNK_BYTES));
  }

  private resize() {
    const { cols, rows } = this.screen.terminal;
    this.send(JSON.stringify({ type: "resize", cols, rows }));
  }

  private dial() {
    const { cols, rows } = this.screen.terminal;
    const origin = location.origin.replace(/^http/, "ws");
    const socket = new WebSocket(
      `${origin}/v1/sessions/${this.sessionId}/terminal?cols=${cols}&rows=${rows}`,
    );
    const options = { signal: this.leaving };
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => (this.hasOpened = true), options);
    socket.addEventListener(
      "message",
      ({ data }) =>
        typeof data === "string" ? this.onControl(JSON.parse(data)) : this.onOutput(new Uint8Array(data)),
      options,
    );
    socket.addEventListener("close", ({ code }) => this.onClose(code), options);
    this.socket = socket;
  }

  private onControl(control: Control) {
    if (control.type === "ready") {
      this.screen.terminal.reset();
      [this.replayLeft, this.wait, this.problem] = [control.replay_bytes, FIRST_RETRY_MS, undefined];
      // The box may have changed since the handshake.
      this.resize();
      if (!this.replayLeft) this.goLive();
    } else if (control.type === "closed") {
      this.end(endingOf(control));
    } else if (control.type === "replaced") {
      this.end({ tone: "info", message: "Another window has taken this terminal over." });
    } else if (control.type === "error") {
      this.problem = control.error.message;
    }
  }

  private onOutput(bytes: Uint8Array) {
    this.screen.write(bytes);
    if (this.replayLeft <= 0) return;
    this.replayLeft -= bytes.length;
    if (this.replayLeft <= 0) this.screen.afterWriting(() => this.goLive());
  }

  private goLive() {
    if (this.isOver || this.socket?.readyState !== WebSocket.OPEN) return;
    this.isLive = true;
    this.screen.terminal.focus();
    this.show({ phase: "connected" });
  }

  private async onClose(code: number) {
    this.isLive = false;
    if (this.isOver) return;
    if (!this.hasOpened || code === REFUSED)
      return this.end({ tone: "bad", message: this.problem ?? NOT_OPENED });
    this.show({ phase: "reconnecting" });
    while (!this.leaving.aborted) {
      await new Promise((resolve) => setTimeout(resolve, this.wait));
      this.wait = Math.min(this.wait * 2, MAX_RETRY_MS);
      try {
        // Dialling a terminal that has closed would start a new shell.
        const { open } = await cache.fetchQuery(terminalQuery(this.sessionId));
        if (this.leaving.aborted) return;
        if (open) return this.dial();
        return this.end({ tone: "warn", message: "The terminal closed while the connection was lost." });
      } catch (error) {
        if (!(error instanceof ApiError && error.mayPass))
          return this.end({ tone: "bad", message: (error as Error).message });
      }
    }
  }

  private end(ending: Ending) {
    [this.isOver, this.isLive] = [true, false];
    this.show({ phase: "over", ...ending });
  }
}
