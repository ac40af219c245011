/** What xterm.js gets in place of `<style>`, which the content security policy forbids. See `vite.config.ts`. */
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
