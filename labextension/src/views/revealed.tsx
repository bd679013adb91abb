import React, { HTMLAttributes, useEffect, useRef } from 'react';

/**
 * A block that scrolls into view when it appears. It does so again whenever it grows, as when a
 * picture loads, or its section shrinks, as when another one opens, until the user scrolls there.
 */
export function Revealed(props: HTMLAttributes<HTMLDivElement>) {
  const block = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const node = block.current!;
    const section = node.closest('.jp-mcp-section')!;
    let position: number | undefined;
    const observer = new ResizeObserver(() => {
      if (position === undefined || position === section.scrollTop) {
        node.scrollIntoView({ block: 'nearest' });
        position = section.scrollTop;
      }
    });
    observer.observe(node);
    observer.observe(section);
    return () => observer.disconnect();
  }, []);
  return <div ref={block} {...props} />;
}
