/**
 * xterm.js writes `<style>` elements and `style` attributes, which the content security policy forbids. The same
 * rules are allowed through the CSS object model, so it is handed elements that go that way.
 */

import type { Terminal } from "@xterm/xterm";

class AdoptedStyle extends HTMLElement {
  private readonly sheet = new CSSStyleSheet();

  override set textContent(rules: string) {
    this.sheet.replaceSync(rules);
  }

  connectedCallback() {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.sheet];
  }

  disconnectedCallback() {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.sheet);
  }
}
customElements.define("adopted-style", AdoptedStyle);

function setAttribute(this: HTMLElement, name: string, value: string) {
  if (name === "style") this.style.cssText = value;
  else HTMLElement.prototype.setAttribute.call(this, name, value);
}

function createElement(tag: string): HTMLElement {
  if (tag === "style") return new AdoptedStyle();
  return Object.assign(Document.prototype.createElement.call(document, tag), { setAttribute });
}

export function openWithoutInlineStyles(terminal: Terminal, box: HTMLElement) {
  terminal.options.documentOverride = new Proxy(document, {
    get(target, name) {
      const value = name === "createElement" ? createElement : Reflect.get(target, name);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
  // Its scroll bar ignores the override, but makes its one sheet while it opens.
  Object.assign(document, { createElement });
  try {
    terminal.open(box);
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}
