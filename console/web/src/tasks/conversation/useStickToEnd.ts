import { useLayoutEffect, useRef, useState } from "react";

const NEAR_END_PX = 48;

/** Keeps a growing box scrolled to its end until the reader scrolls up or opens something in it. */
export function useStickToEnd() {
  const box = useRef<HTMLDivElement>(null);
  const sticks = useRef(true);
  const [isAway, setIsAway] = useState(false);

  useLayoutEffect(() => {
    const element = box.current;
    if (!element?.firstElementChild) return;
    const isAtEnd = () => element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END_PX;
    let top = element.scrollTop;
    let height = element.scrollHeight;

    const resizes = new ResizeObserver(() => {
      if (sticks.current) element.scrollTop = element.scrollHeight;
      setIsAway(!isAtEnd());
    });
    resizes.observe(element);
    resizes.observe(element.firstElementChild);

    const leaving = new AbortController();
    function onScroll({ scrollTop, scrollHeight }: HTMLElement) {
      // Content that shrinks moves the position up too.
      const readerWentUp = scrollTop < top + Math.min(scrollHeight - height, 0);
      sticks.current = isAtEnd() || (sticks.current && !readerWentUp);
      [top, height] = [scrollTop, scrollHeight];
      setIsAway(!sticks.current);
    }
    function onClick({ target }: MouseEvent) {
      // After a decision or an answer the reader wants what comes next.
      if (target instanceof Element && target.closest("summary, button:not(.request *)"))
        sticks.current = false;
    }
    element.addEventListener("scroll", () => onScroll(element), { signal: leaving.signal });
    element.addEventListener("click", onClick, { signal: leaving.signal });
    return () => {
      resizes.disconnect();
      leaving.abort();
    };
  }, []);

  function toEnd() {
    sticks.current = true;
    box.current?.scrollTo({ top: box.current.scrollHeight });
  }
  return { box, isAway, toEnd };
}
