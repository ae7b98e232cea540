// The texts of a page that overlap one another, or stick out of the window, their drawing or their box.
() => {
  const SLACK = 1, texts = [], faults = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, text = node.data.trim();
    if (!text || !parent.checkVisibility()) continue;
    range.selectNodeContents(node);
    const isClipped = getComputedStyle(parent).textOverflow === "ellipsis";
    for (const rect of isClipped ? [parent.getBoundingClientRect()] : range.getClientRects()) {
      const frames = [parent.closest("svg, button, figure"), parent.closest(".scroll") ? null : document.body];
      for (const frame of frames.filter(Boolean).map((element) => element.getBoundingClientRect())) {
        const excess = Math.max(frame.left - rect.left, rect.right - frame.right, frame.top - rect.top, rect.bottom - frame.bottom);
        if (excess > SLACK) faults.push(`"${text}" sticks out`);
      }
      if (rect.height < 10) faults.push(`"${text}" is too small to read`);
      texts.push({ node, text, pane: parent.closest(".scroll"), rect: parent.matches(".mark") ? parent.getBoundingClientRect() : rect });
    }
  }
  texts.forEach((one, index) => {
    for (const other of texts.slice(0, index).filter(({ pane }) => pane === one.pane)) {  // A pane clips its texts.
      const width = Math.min(one.rect.right, other.rect.right) - Math.max(one.rect.left, other.rect.left);
      const height = Math.min(one.rect.bottom, other.rect.bottom) - Math.max(one.rect.top, other.rect.top);
      if (one.node !== other.node && width > SLACK && height > SLACK) faults.push(`"${one.text}" overlaps "${other.text}"`);
    }
  });
  return faults;
}
