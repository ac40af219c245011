import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "./adoptedStyle";

const FONT_SIZE = 13;
/** A browser cannot slow a WebSocket down, so the oldest of a flood is dropped. The scrollback would lose it anyway. */
const MAX_BACKLOG_BYTES = 2 << 20;

/** The emulator, kept at the size of its box until `leaving`. */
export class Screen {
  readonly terminal: Terminal;
  private backlog: Uint8Array[] = [];
  private backlogBytes = 0;
  private isWriting = false;
  private whenWritten: (() => void)[] = [];

  /** Cells are measured once, so the font has to be there first. Without it, its fallback serves. */
  static loadFont(box: HTMLElement): Promise<unknown> {
    return document.fonts.load(`${FONT_SIZE}px ${getComputedStyle(box).fontFamily}`).catch(() => null);
  }

  constructor(box: HTMLElement, leaving: AbortSignal) {
    const { fontFamily, color, backgroundColor } = getComputedStyle(box);
    const terminal = new Terminal({
      fontFamily,
      fontSize: FONT_SIZE,
      scrollback: 5_000,
      minimumContrastRatio: 4.5,
      theme: { foreground: color, background: backgroundColor, cursor: color },
    });
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    // The shell takes Tab, so the keyboard needs another way out.
    terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === "Tab" && shiftKey));
    terminal.open(box);
    fit.fit();
    const resizes = new ResizeObserver(() => fit.fit());
    resizes.observe(box);
    leaving.addEventListener("abort", () => {
      resizes.disconnect();
      this.backlog = [];
      terminal.dispose();
    });
    this.terminal = terminal;
  }

  write(bytes: Uint8Array) {
    this.backlog.push(bytes);
    this.backlogBytes += bytes.length;
    while (this.backlogBytes > MAX_BACKLOG_BYTES && this.backlog.length > 1)
      this.backlogBytes -= this.backlog.shift()?.length ?? 0;
    if (!this.isWriting) this.drain();
  }

  /** Calls `then` once the emulator has read all that was written so far. */
  afterWriting(then: () => void) {
    this.whenWritten.push(then);
    if (!this.isWriting) this.drain();
  }

  private drain() {
    const waiting = this.whenWritten.splice(0);
    this.isWriting = true;
    for (const bytes of this.backlog.splice(0)) this.terminal.write(bytes);
    this.backlogBytes = 0;
    this.terminal.write(new Uint8Array(), () => {
      this.isWriting = false;
      for (const then of waiting) then();
      if (this.backlog.length || this.whenWritten.length) this.drain();
    });
  }
}
